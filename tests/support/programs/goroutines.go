// Spends its time in inlined functions on a goroutine, and in the runtime on the system stack.
package main

import "runtime"

var sink int

func square(x int) int { return x * x }

func add(x int) { sink += square(x) }

//go:noinline
func hot() {
	for i := 0; i < 1000000; i++ {
		add(i)
	}
}

//go:noinline
func walk() {
	frames := make([]uintptr, 32)
	for i := 0; i < 300000; i++ {
		runtime.Callers(0, frames)
	}
}

func work(done chan bool) {
	for i := 0; i < 100; i++ {
		hot()
	}
	walk()
	done <- true
}

func main() {
	done := make(chan bool)
	go work(done)
	<-done
}
