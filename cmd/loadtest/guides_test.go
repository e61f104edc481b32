//go:build unix

package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/loadtest/loadtest/payloads"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// TestGuides runs the guides' commands against the default emulator, with their times cut short.
func TestGuides(t *testing.T) {
	t.Parallel()
	for _, guide := range []string{"size-an-endpoint.md", "size-an-index.md", "nightly.md", "bill.md"} {
		t.Run(guide, func(t *testing.T) {
			sh := newShell(t)
			sh.emulate("")
			text, err := os.ReadFile("../../docs/" + guide)
			if err != nil || os.CopyFS(sh.path("payloads"), payloads.FS) != nil || os.CopyFS(sh.path("examples"), os.DirFS("../../examples")) != nil {
				t.Fatal("setting up:", err)
			}
			var commands []string
			for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
				commands = append(commands, strings.Split(strings.TrimSpace(strings.ReplaceAll(block[1], "\\\n", "")), "\n")...)
			}
			if len(commands) < 2 {
				t.Fatal("commands found:", commands)
			}
			for _, command := range commands {
				sh.follow(command).exits(0)
			}
			if guide != "nightly.md" {
				return
			}
			sh.emulate("endpoints: [{name: ranker, route_optimized: true, concurrency: 64, service: {mean: 70ms}}]")
			slower := strings.Replace(commands[2], "tuesday", "wednesday", 1)
			sh.follow(slower).exits(1).finds("regression")
		})
	}
}

// follow runs a line of a guide with its load cut short. Only a run whose client was late is repeated.
func (sh *shell) follow(command string) *process {
	sh.Helper()
	var flags string
	switch {
	case strings.HasPrefix(command, "loadtest run"):
		// The emulator shares the machine with other tests, which can add a few ms to its 23.
		flags = "--duration 3s --warmup 0s --margin 50% --yes --json"
	case strings.HasPrefix(command, "loadtest size") && !strings.Contains(command, "--from"):
		flags = "--budget 20s --yes --json"
	}
	return sh.untilValid(func() *process {
		return sh.startCommand("sh", append([]string{"-c", command + ` "$@"`, "sh"}, strings.Fields(flags)...)...).wait()
	})
}
