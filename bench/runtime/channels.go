// The Go side of bench_runtime: "pass THREADS COUNT" or "select COUNT". Prints millions a second.
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"
)

const capacity = 1024

func send(channel chan<- int64, count int64) {
	for i := int64(0); i < count; i++ {
		channel <- i
	}
}

func pass(threads, each int64) (sum int64) {
	channel := make(chan int64, capacity)
	var group sync.WaitGroup
	sums := make([]int64, threads)
	for id := range sums {
		group.Add(1)
		go send(channel, each)
		go func(id int) {
			defer group.Done()
			var mine int64
			for i := int64(0); i < each; i++ {
				mine += <-channel
			}
			sums[id] = mine
		}(id)
	}
	group.Wait()
	for _, part := range sums {
		sum += part
	}
	return
}

func selectTwo(each int64) (sum int64) {
	a, b := make(chan int64, capacity), make(chan int64, capacity)
	go send(a, each)
	go send(b, each)
	for i := int64(0); i < 2*each; i++ {
		select {
		case value := <-a:
			sum += value
		case value := <-b:
			sum += value
		}
	}
	return
}

func number(text string) int64 {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	count := number(os.Args[len(os.Args)-1])
	start := time.Now()
	senders, sum := int64(2), int64(0)
	if os.Args[1] == "select" {
		sum = selectTwo(count / senders)
	} else {
		senders = number(os.Args[2])
		sum = pass(senders, count/senders)
	}
	seconds := time.Since(start).Seconds()
	if each := count / senders; sum != senders*each*(each-1)/2 {
		panic("values were lost")
	}
	fmt.Println(float64(count) / seconds / 1e6)
}
