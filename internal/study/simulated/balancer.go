package simulated

import "math/rand/v2"

// A Balancer picks one of two or more groups. It may ask how many requests a group has, in a slot or waiting.
type Balancer func(groups int, active func(group int) int) int

// TwoChoices samples two different groups. With probability heed it takes the less busy, and otherwise the first.
// Databricks' published design is a heed of 1, before replicas of 4 slots.
func TwoChoices(seed uint64, heed float64) Balancer {
	random := rand.New(rand.NewPCG(seed, 3))
	return func(groups int, active func(int) int) int {
		first := random.IntN(groups)
		if random.Float64() >= heed {
			return first
		}
		if second := (first + 1 + random.IntN(groups-1)) % groups; active(second) < active(first) {
			return second
		}
		return first
	}
}

// Random takes any group, however busy.
func Random(seed uint64) Balancer { return TwoChoices(seed, 0) }

// RoundRobin takes the groups in turn.
func RoundRobin() Balancer {
	last := -1
	return func(groups int, _ func(int) int) int {
		last = (last + 1) % groups
		return last
	}
}
