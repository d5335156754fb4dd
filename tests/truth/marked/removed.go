// build: go build
package main

import "os"

type stack struct{ items []int }

//go:noinline
func (s *stack) push(n int) {
	s.items = append(s.items, n) // @1
}

// The linker leaves out what nothing calls.
func (s *stack) pushOne() {
	s.push(1) // @0
}

func (s *stack) sum() (total int) {
	for _, n := range s.items { // @0
		total += n // @0
	}
	return total // @0
}

func main() {
	var s stack // @1
	s.push(len(os.Args)) // @1
}
