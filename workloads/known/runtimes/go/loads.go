// SPDX-License-Identifier: MIT OR Apache-2.0

package main

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const loadLength = time.Second

func compute(steps int) uint64 {
	value := uint64(steps)
	for step := 0; step < steps; step++ {
		value = value*6364136223846793005 + value>>17
	}
	return value
}

// For benchmarks: the goroutines share so many locks, and compute inside and outside them. Unless a
// holder yields, it mostly takes its lock again before any other can.
func load(goroutines, locks, inside, outside int, yields bool) {
	mutexes := make([]struct {
		sync.Mutex
		_ [120]byte
	}, locks)
	var isOver atomic.Bool
	time.AfterFunc(loadLength, func() { isOver.Store(true) })
	jobs := make([]func() time.Duration, goroutines)
	for at := range jobs {
		mutex := &mutexes[at%locks]
		jobs[at] = func() time.Duration {
			operations, sum := int64(0), uint64(0)
			for ; !isOver.Load(); operations++ {
				mutex.Lock()
				sum += compute(inside)
				if yields {
					runtime.Gosched()
				}
				mutex.Unlock()
				sum += compute(outside)
			}
			note("operations", operations)
			note("sum", int64(sum&1))
			return 0
		}
	}
	play("ns", 1, jobs...)
}

func uncontended() { load(runtime.NumCPU(), runtime.NumCPU(), 50, 50, false) }
func paced()       { load(4*runtime.NumCPU(), 1, 40_000, 60_000, true) }
func storm()       { load(64, 1, 1000, 1500, true) }
