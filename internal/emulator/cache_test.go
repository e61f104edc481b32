package emulator

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestRepeatedBodiesAreServedFaster(t *testing.T) {
	row := func(n int) string { return fmt.Sprintf(`{"inputs":[%d]}`, n) }
	e := Endpoint{Concurrency: 1, Service: ServiceTime{Mean: 100 * ms}, Cache: Cache{Bodies: 2}}
	inWorkspace(t, only(e), func(r *rig) {
		var took []time.Duration
		for _, n := range []int{1, 2, 1, 3, 1, 2} {
			took = append(took, r.ask(row(n)).took)
		}
		r.same("times", took, "[100ms 100ms 20ms 100ms 20ms 100ms]")

		r.during(row(4), func() { r.want(r.ask(row(5)), 429) })
		r.same("a body that was refused", r.ask(row(5)).took, 100*ms)
		r.Resize("m", 4, 0)
		r.same("a repeat after an update", r.ask(row(5)).took, 100*ms)
	})
}

func TestAKeptPrefixIsNotReadAgain(t *testing.T) {
	// Each letter stands for a block of 16 tokens, of which a chat message's template takes the first 4.
	blocks := func(letters string) (text string) {
		for _, letter := range letters {
			text += strings.Repeat(string(letter), blockTokens*bytesPerToken)
		}
		return text
	}
	for task, body := range map[Task]func(string) string{
		Completions: func(text string) string { return `{"prompt":"` + text + `"}` },
		Chat:        func(text string) string { return `{"messages":[{"role":"user","content":"` + text[16:] + `"}]}` },
	} {
		e := Endpoint{Kind: ModelUnits, Task: task, Model: Model{PerPromptToken: ms}, Cache: Cache{PromptTokens: 96}}
		inWorkspace(t, only(e), func(r *rig) {
			for _, c := range []struct {
				prompt string
				read   int
			}{{"abc", 3}, {"abc", 0}, {"abd", 1}, {"xbc", 3}, {"abc", 1}, {"pqrstu", 6}, {"abc", 3}, {"pqrstu", 3}} {
				p := r.want(r.ask(body(blocks(c.prompt))), 200, fmt.Sprintf(`"prompt_tokens":%d`, 16*len(c.prompt)))
				r.same(string(task)+" "+c.prompt, p.took, time.Duration(16*c.read)*ms)
			}
		})
	}
}
