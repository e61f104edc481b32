//go:build interop && unix

// Package mlflowtest trains a scikit-learn model and serves it with the real
// MLflow scoring server on loopback. It needs python and mlflow on PATH.
package mlflowtest

import (
	"bytes"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/loadtest/loadtest/internal/servertest"
	"github.com/loadtest/loadtest/payloads"
)

//go:embed train.py
var train string

// Server is a served ranker. Its signature has the columns of the example payloads:
// user_id and clicks_7d (long), item_id and category (string), price and affinity
// (double), in_stock (boolean) and viewed_at (datetime).
type Server struct {
	// URL is where to POST requests.
	URL string
	// Folder is the saved model, with MLflow's input_example.json and serving_input_example.json.
	Folder string
}

// Serve trains the model and returns once it answers. The server stops when the test ends.
func Serve(t testing.TB) Server {
	t.Helper()
	return ServeWorkers(t, 1)
}

// ServeWorkers is Serve with so many worker processes.
func ServeWorkers(t testing.TB, workers int) Server {
	t.Helper()
	scratch := t.TempDir()
	folder := filepath.Join(scratch, "model")
	candidates, err := payloads.FS.ReadFile("candidates.csv")
	if err != nil {
		t.Fatal(err)
	}
	training := command(scratch, "python", "-c", train, folder)
	training.Stdin = bytes.NewReader(candidates)
	if output, err := training.CombinedOutput(); err != nil {
		t.Fatalf("training: %v\n%s", err, output)
	}

	port := servertest.FreePort(t)
	base := "http://127.0.0.1:" + port
	server := command(scratch, "mlflow", "models", "serve", "--model-uri", folder, "--env-manager", "local",
		"--host", "127.0.0.1", "--port", port, "--workers", strconv.Itoa(workers))
	servertest.Start(t, server, func(output string) bool {
		// The first worker to load the model answers alone until the others have.
		return strings.Count(output, "Application startup complete") >= workers && servertest.Answers(base+"/ping")
	})
	return Server{URL: base + "/invocations", Folder: folder}
}

func command(dir, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "MLFLOW_DISABLE_TELEMETRY=true", "DO_NOT_TRACK=true", "OMP_NUM_THREADS=1",
		"MLFLOW_TRACKING_URI=sqlite:///"+filepath.Join(dir, "tracking.db"))
	return cmd
}
