// SPDX-License-Identifier: MIT OR Apache-2.0

package main

import (
	"fmt"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"time"
)

const hold = 8 * time.Millisecond

type Store struct {
	items int
	mutex sync.Mutex
}

func (store *Store) Put() time.Duration {
	start := time.Now()
	store.mutex.Lock()
	waited := time.Since(start)
	store.items++
	store.mutex.Unlock()
	return waited
}

func (store *Store) Compact() time.Duration {
	start := time.Now()
	store.mutex.Lock()
	defer store.mutex.Unlock()
	waited := time.Since(start)
	time.Sleep(hold)
	return waited
}

// One slow holder among four quick users.
func ledger() {
	store := new(Store)
	play("ns", 150, store.Compact, store.Put, store.Put, store.Put, store.Put)
}

var catalog sync.RWMutex

func browse() time.Duration {
	start := time.Now()
	catalog.RLock()
	defer catalog.RUnlock()
	note("read", int64(time.Since(start)))
	time.Sleep(hold / 2)
	return 0
}

func restock() time.Duration {
	start := time.Now()
	catalog.Lock()
	defer catalog.Unlock()
	waited := time.Since(start)
	time.Sleep(hold)
	return waited
}

func configure(once *sync.Once) time.Duration {
	start, isFirst := time.Now(), false
	once.Do(func() { isFirst = true; time.Sleep(40 * hold) })
	if isFirst {
		return 0
	}
	return time.Since(start)
}

func kinds() {
	play("write", 50, restock, restock, browse, browse)
	once := new(sync.Once)
	job := func() time.Duration { return configure(once) }
	play("once", 1, job, job, job)
}

// Go's own account of the same waits: its mutex profile, summed by the function that unlocks.
func profiled() {
	runtime.SetMutexProfileFraction(1)
	ledger()
	var text strings.Builder
	_ = pprof.Lookup("mutex").WriteTo(&text, 1)
	var cyclesPerSecond, cycles float64
	for _, line := range strings.Split(text.String(), "\n") {
		var address, function string
		if _, failed := fmt.Sscanf(line, "# %s %s", &address, &function); failed != nil {
			_, _ = fmt.Sscanf(line, "cycles/second=%f", &cyclesPerSecond)
			_, _ = fmt.Sscanf(line, "%f", &cycles)
		} else if strings.HasPrefix(function, "main.") {
			note(strings.Split(function, "+")[0], int64(cycles/cyclesPerSecond*1e9))
			cycles = 0
		}
	}
}

var freed, kept *Store

// Two goroutines wait from before the trace, one of them to the end.
func getStuck() {
	freed, kept = new(Store), new(Store)
	freed.mutex.Lock()
	kept.mutex.Lock()
	go freed.Put()
	go kept.Compact()
	time.Sleep(50 * time.Millisecond)
}

func stuck() {
	time.Sleep(300 * time.Millisecond)
	freed.mutex.Unlock()
	time.Sleep(1200 * time.Millisecond)
}

// Far more threads than CPUs meet at the runtime's own lock in a channel.
func channel() {
	runtime.GOMAXPROCS(16 * runtime.NumCPU())
	pages, end := make(chan [4096]byte, 1024), time.Now().Add(time.Second)
	exchange := func() time.Duration {
		for time.Now().Before(end) {
			pages <- [4096]byte{}
			<-pages
		}
		return 0
	}
	jobs := make([]func() time.Duration, runtime.GOMAXPROCS(0))
	for at := range jobs {
		jobs[at] = exchange
	}
	play("ns", 1, jobs...)
}

func descend(store *Store, depth int) int {
	var ballast [64]int
	ballast[depth%64] = depth
	if depth == 0 {
		store.mutex.Lock()
		store.items++
		runtime.Gosched()
		store.mutex.Unlock()
		return 0
	}
	return descend(store, depth-1) + ballast[depth%64]
}

// Until the next line of input, new goroutines grow their stacks and wait, while the collector shrinks them.
func growing() {
	done := make(chan bool)
	go func() { input.Scan(); close(done) }()
	for store, round := new(Store), 0; ; round++ {
		depth := round * 37 % 400
		job := func() time.Duration {
			if descend(store, depth) != depth*(depth+1)/2 {
				note("wrong", 1)
			}
			return 0
		}
		play("ns", 2, job, job, job, job)
		if round%8 == 0 {
			runtime.GC()
		}
		select {
		case <-done:
			note("wrong", int64(store.items-8*(round+1)))
			note("rounds", int64(round))
			return
		default:
		}
	}
}

var sessions, journal sync.Mutex

func flush() {
	journal.Lock()
	time.Sleep(400 * time.Millisecond)
	journal.Unlock()
}

func batch() {
	sessions.Lock()
	journal.Lock()
	journal.Unlock()
	sessions.Unlock()
}

func serve() {
	sessions.Lock()
	time.Sleep(time.Millisecond)
	sessions.Unlock()
}

// One stall, through two locks.
func chain() {
	for _, step := range []func(){flush, batch, serve, serve} {
		go step()
		time.Sleep(30 * time.Millisecond)
	}
	serve()
}
