package cli

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/payloads"
	"github.com/loadtest/loadtest/pkg/auth"
	"github.com/loadtest/loadtest/pkg/result"
)

// openCheck opens a session as check does, on the default emulator.
func openCheck(t *testing.T, args ...string) (*session, *emulator.Server) {
	t.Helper()
	server, caFile, stop, err := startEmulator(emulator.Default())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	j, flags := &sizeJob{}, pflag.NewFlagSet("check", pflag.ContinueOnError)
	j.addFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	j.target.Principal = &auth.Principal{
		Host: server.Host, ClientID: server.ClientID, ClientSecret: server.ClientSecret,
	}
	j.caCert, j.payload.FS = caFile, payloads.FS
	a := &app{stdout: io.Discard, stderr: io.Discard, secrets: new(auth.Secrets)}
	s, err := a.open(t.Context(), &j.options, result.CommandCheck, result.Plan{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.close)
	return s, server
}

func expectFindings(t *testing.T, s *session, want ...string) {
	t.Helper()
	var got []string
	for _, f := range s.run.Findings {
		if f.Code != "payload_wrapped" {
			got = append(got, f.Code)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got the findings %+v, want %q", s.run.Findings, want)
	}
}

func TestCheckWithNoPayloadSaysWhatItSent(t *testing.T) {
	s, server := openCheck(t, "--endpoint", "chat")
	expectFindings(t, s, "not_probed")
	if n := server.Counts("chat").Received; n != 0 {
		t.Errorf("%d requests were sent", n)
	}
	s, _ = openCheck(t, "--index", "shop.ml.products")
	expectFindings(t, s, "synthetic_payload")
}

func TestRefusedHelperCallsBecomeFindings(t *testing.T) {
	s, server := openCheck(t, "--index", "shop.ml.products", "--payload", "queries.jsonl")
	expectFindings(t, s)
	server.Deny(emulator.CanQuery, "embeddings")
	if set, err := s.vectorBodies(t.Context()); err == nil {
		t.Errorf("got %d bodies from an embedder that may not be queried", len(set.Bodies))
	}
	s.bodies.Bodies[s.bodies.Order[0]] = []byte("{}") // which the index refuses
	s.timeIndex(t.Context())
	expectFindings(t, s, "not_embedded", "no_index_timings")
}

func TestJobTakesAModelsExampleAndNotItsWeights(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "model")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"MLmodel": "saved_input_example_info: {artifact_path: a.json}", "a.json": "[1]", "model.pkl": "weights",
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files := jobFiles{}
	name, err := files.add(folder)
	got := slices.Sorted(maps.Keys(files))
	if err != nil || !slices.Equal(got, []string{name + "/MLmodel", name + "/a.json"}) {
		t.Errorf("got %q, %v", got, err)
	}
}
