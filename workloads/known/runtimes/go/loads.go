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

// For benchmarks: the goroutines share so many locks, and compute inside and outside them.
func load(goroutines, locks, inside, outside int) {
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

func uncontended() { load(runtime.NumCPU(), runtime.NumCPU(), 50, 50) }
func paced()       { load(4*runtime.NumCPU(), 1, 16_000, 24_000) }
func storm()       { load(64, 1, 1000, 1500) }
