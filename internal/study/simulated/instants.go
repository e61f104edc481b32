package simulated

import "time"

// instants is a binary heap with the earliest first. container/heap would allocate for each push.
type instants []time.Duration

func (h *instants) push(t time.Duration) {
	*h = append(*h, t)
	s, i := *h, len(*h)-1
	for ; i > 0 && s[(i-1)/2] > t; i = (i - 1) / 2 {
		s[i] = s[(i-1)/2]
	}
	s[i] = t
}

func (h *instants) pop() time.Duration {
	s := *h
	earliest, n := s[0], len(s)-1
	last, i := s[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && s[child+1] < s[child] {
			child++
		}
		if s[child] >= last {
			break
		}
		s[i], i = s[child], child
	}
	s[i], *h = last, s[:n]
	return earliest
}
