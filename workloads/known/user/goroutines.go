// SPDX-License-Identifier: MIT OR Apache-2.0

// Contends on a sync.Mutex, which no futex call shows. Prints the count that the mutex guards.
package main

import (
	"strconv"
	"sync"
	"syscall"
	"time"
)

func main() {
	var mutex sync.Mutex
	var workers sync.WaitGroup
	count := 0
	for worker := 0; worker < 8; worker++ {
		workers.Add(1)
		go func() {
			defer workers.Done()
			for round := 0; round < 20; round++ {
				mutex.Lock()
				count++
				time.Sleep(time.Millisecond)
				mutex.Unlock()
			}
		}()
	}
	workers.Wait()
	syscall.Write(1, []byte("{\"count\": "+strconv.Itoa(count)+"}\n"))
}
