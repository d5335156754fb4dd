// build shelf-go: go build
// Each line that a test looks for ends with a comment that names it.
package main

import (
	"os"
	"strconv"
	"unicode/utf8"
)

type Shelf struct {
	label string
	items []int
}

type BigShelf struct{ items []int }

//go:noinline
func (s *Shelf) Put(item int) {
	s.items = append(s.items, item) // put
}

//go:noinline
func (s *BigShelf) Put(item int) {
	s.items = append(s.items, item, item) // big put
}

//go:noinline
func (s Shelf) Count() int {
	return len(s.items) + len(s.label) // count
}

//go:noinline
func twice[T any](item T) []T {
	return []T{item, item} // twice
}

//go:noinline
func weigh(word string) int {
	return utf8.RuneCountInString(word) // weigh
}

//go:noinline
func f(action func(int) int) int {
	return action(2) + 1 // f
}

func inlined(value int) int {
	return value*value + len(os.Args) // inlined
}

var counter interface{ Count() int }

func main() {
	shelf, big := &Shelf{label: "top"}, &BigShelf{}
	scale := weigh(os.Args[1][1:4])
	shelf.Put(f(func(value int) int {
		return value * scale // closure
	}))
	big.Put(len(twice("a")) + len(twice(1)) + inlined(scale))
	counter = shelf
	os.Stdout.WriteString(strconv.Itoa(counter.Count()) + "\n")
}
