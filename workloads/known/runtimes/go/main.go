// SPDX-License-Identifier: MIT OR Apache-2.0

// Usage: shop SCENE. It prints "ready" once its idle pool sleeps, and plays the scene for each line of input.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"
)

var scenes = map[string]func(){
	"ledger": ledger, "kinds": kinds, "profiled": profiled, "stuck": stuck, "channel": channel,
	"growing": growing, "uncontended": uncontended, "paced": paced, "storm": storm, "chain": chain,
}

var input = bufio.NewScanner(os.Stdin)

var truth = struct {
	sync.Mutex
	figures map[string]int64
}{figures: map[string]int64{}}

func note(name string, amount int64) {
	truth.Lock()
	truth.figures[name] += amount
	truth.Unlock()
}

// Each of the jobs runs so many times on a goroutine of its own. They give how long they waited.
func play(name string, rounds int, jobs ...func() time.Duration) {
	var players sync.WaitGroup
	for _, job := range jobs {
		players.Add(1)
		go func(job func() time.Duration) {
			defer players.Done()
			var waited time.Duration
			for round := 0; round < rounds; round++ {
				waited += job()
				time.Sleep(time.Millisecond)
			}
			note(name, int64(waited))
		}(job)
	}
	players.Wait()
}

func startIdlePool() {
	work, condition := make(chan int), sync.NewCond(new(sync.Mutex))
	var never sync.WaitGroup
	never.Add(1)
	for worker := 0; worker < 4; worker++ {
		go func() { <-work }()
		go func() { never.Wait() }()
		go func() { condition.L.Lock(); condition.Wait() }()
	}
	time.Sleep(50 * time.Millisecond)
}

func main() {
	startIdlePool()
	if os.Args[1] == "stuck" {
		getStuck()
	}
	fmt.Println("ready")
	for input.Scan() {
		truth.figures = map[string]int64{}
		scenes[os.Args[1]]()
		_ = json.NewEncoder(os.Stdout).Encode(truth.figures)
	}
}
