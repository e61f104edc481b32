package emulator

import (
	"container/list"
	"hash/maphash"
	"slices"
)

// blockTokens is the unit in which a prompt's prefix is cached. It is vLLM's default.
const blockTokens = 16

var cacheSeed = maphash.MakeSeed()

// cacheKeys are what a request may be recognised by.
type cacheKeys struct {
	body   uint64
	blocks []uint64 // one for each whole block of the prompt, of all the text up to its end
}

func (c Cache) bodyKey(body string) uint64 {
	if c.Bodies == 0 {
		return 0
	}
	return maphash.String(cacheSeed, body)
}

func blockKeys(prompt string) (keys []uint64) {
	const blockBytes = blockTokens * bytesPerToken
	var prefix maphash.Hash
	prefix.SetSeed(cacheSeed)
	for ; len(prompt) >= blockBytes; prompt = prompt[blockBytes:] {
		_, _ = prefix.WriteString(prompt[:blockBytes])
		keys = append(keys, prefix.Sum64())
	}
	return keys
}

// cachedTokens is the length of the longest prefix of a prompt that the replica has kept.
func (r *replica) cachedTokens(keys cacheKeys) (tokens int) {
	for _, block := range keys.blocks {
		if !r.blocks.has(block) {
			break
		}
		tokens += blockTokens
	}
	return tokens
}

func (r *replica) remember(keys cacheKeys) {
	r.bodies.use(keys.body)
	// A prompt's end is dropped first, since it is of no use without its start.
	for _, block := range slices.Backward(keys.blocks) {
		r.blocks.use(block)
	}
}

// recent is a set that drops the least recently used key when it has too many.
type recent struct {
	most   int
	order  list.List
	places map[uint64]*list.Element
}

func (c *recent) has(key uint64) bool { return c.places[key] != nil }

func (c *recent) use(key uint64) {
	switch place := c.places[key]; {
	case c.most == 0:
		return
	case place != nil:
		c.order.MoveToFront(place)
		return
	case c.places == nil:
		c.places = map[uint64]*list.Element{}
	}
	if c.places[key] = c.order.PushFront(key); len(c.places) > c.most {
		delete(c.places, c.order.Remove(c.order.Back()).(uint64))
	}
}
