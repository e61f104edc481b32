package main

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/loadtest/loadtest/internal/echotest"
)

func TestNoSpellingOfAQueryIsShown(t *testing.T) {
	sh := newShell(t)
	m := sh.mock(taking(0))
	for _, query := range []string{
		"code=Zk3+9Qx/MARKER77==", "sig=Zk3%2B9Qx/MARKER77%3D", "sig=Zk3%2b9Qx%2fMARKER77%3d", "token=MARKER77abc;v=1",
		"MARKER77", "MARKER77==", "v=%zzMARKER77", "v=1&v=2#MARKER77", "v=a&MARKER77=b",
	} {
		p := sh.loadtest("run --payload input.json --rate 20 --duration 50ms --warmup 0s --url", m.URL+"/open?"+query)
		p.expect(p.Target.URL == m.URL+"/open?[redacted]", "the URL without its query").keeps("MARKER77")
	}
}

func TestAQuotedPayloadIsShownByCheckAlone(t *testing.T) {
	sh := newShell(t)
	sh.write("people.jsonl", `{"dataframe_records":[{"email":"jane@example.com","ssn":"078-05-1120"}]}`)
	sh.env = append(sh.env, "GITHUB_STEP_SUMMARY="+sh.path("step.md"))
	sh.scriptedEndpoint("", func(n int64, w http.ResponseWriter, r *http.Request) {
		if n < 2 {
			answerAfter(0, w)
			return
		}
		sent, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error_code":"BAD_REQUEST","message":%q}`,
			"Failed to enforce schema of data '"+string(sent)+"'")
	})
	const target, complaint = " --endpoint e --payload people.jsonl", "BAD_REQUEST: Failed to enforce schema of data"
	sh.loadtest("check" + target).says("078-05-1120")
	sh.loadtest("run"+target+tenRequests).exits(1).says("http_400", complaint).keeps("jane", "078-05")
	sh.loadtest("run"+target+tenRequests).exits(2).says("400", complaint, "loadtest check").keeps("jane", "078-05")
	sh.loadtest("size --peak-qps 5 --yes"+target).exits(2).says("400", complaint).keeps("jane", "078-05")
	sh.loadtest("check"+target).exits(2).says(complaint, "jane@example.com", "078-05-1120")
	if step, _ := os.ReadFile(sh.path("step.md")); len(step) == 0 || strings.Contains(string(step), "jane") {
		t.Errorf("the step summary is %s", step)
	}
}

func TestAFindingQuotesNoQuery(t *testing.T) {
	sh := newShell(t)
	sh.write("vectors.jsonl", `{"query_vector":[0.5,0.25],"filters_json":"{\"owner\":\"okonkwo\"}"}`)
	sh.scriptedEndpoint("", func(n int64, w http.ResponseWriter, r *http.Request) {
		if sent, _ := io.ReadAll(r.Body); n > 0 {
			http.Error(w, "Cannot debug "+string(sent), http.StatusBadRequest)
			return
		}
		fmt.Fprint(w, `{"manifest":{},"result":{"data_array":[[1]]}}`)
	})
	p := sh.loadtest("check --index a.b.c --payload vectors.jsonl").finds("no_index_timings")
	findings := fmt.Sprint(p.Findings)
	p.expect(strings.Contains(findings, "Cannot debug") && !strings.Contains(findings, "okonkwo"), "the complaint alone")
}

// parrot repeats private text in every place where a server can.
type parrot struct {
	mu     sync.Mutex
	random *rand.Rand
	// plain limits it to the encodings of real servers, and to what is no payload.
	plain  bool
	echoed []string
}

func (p *parrot) echo(private ...string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var echoes []string
	for _, text := range private {
		echoes = append(echoes, echotest.Echo(p.random, text, !p.plain))
	}
	p.echoed = append(p.echoed, echoes...)
	return "Upstream rejected " + strings.Join(echoes, " | ")
}

// refuse answers with an echo in the nth of its ways.
func (p *parrot) refuse(n int64, w http.ResponseWriter, private ...string) {
	words := p.echo(private...)
	quoted, _ := json.Marshal(words)
	w.Header().Set("Served-Model-Name", strings.Join(strings.Fields(words)[2:], " "))
	switch n % 8 {
	case 0:
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error_code":"BAD_REQUEST","message":%s}`, quoted)
	case 1:
		http.Error(w, words, http.StatusTooManyRequests)
	case 2:
		http.Error(w, "<html><body>"+words+"</body></html>", http.StatusUnprocessableEntity)
	case 3:
		fmt.Fprintf(w, `{"error":{"code":%s,"message":%[1]s}}`, quoted)
	case 4:
		fmt.Fprintf(w, `{"predictions":[],"seen":%s}`, quoted)
	case 5:
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: error\ndata: %s\n\n", quoted)
	default: // no HTTP, or a header that cannot be read
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, map[bool]string{true: "HTTP/1.1 200 OK\r\nContent-Length: "}[n%8 == 6], words, "\r\n\r\n")
		_ = conn.Close()
	}
}

// everything is both streams of a process, and every file under out.
func (p *process) everything() string {
	all := p.stdout.String() + p.stderr.String()
	_ = filepath.WalkDir(p.path("out"), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		all += string(content)
		return nil
	})
	return all
}

// keepsFrom checks that no output has a stretch of the private texts, or of any echo of them. A report has so many
// digits and so much script that short stretches are in it by chance, so it looks for longer ones.
func (p *process) keepsFrom(server *parrot, private ...string) {
	p.Helper()
	all := strings.ToLower(p.everything())
	server.mu.Lock()
	defer server.mu.Unlock()
	const stretch = 10
	for _, text := range slices.Concat(private, server.echoed) {
		for i := range len(text) - stretch + 1 {
			piece := strings.ToLower(text[i : i+stretch])
			p.expect(!strings.Contains(all, piece), "no "+piece+" anywhere")
		}
	}
	server.echoed = nil
}

func TestNoEchoReachesAnyOutput(t *testing.T) {
	const (
		header, query       = `Hv7q/Zr+2mK "x9<Lp`, "Qy8w+Tn4/cJ6%2fbW3;u=Dk5"
		token, clientSecret = "dkea7Qx2LmZp9Rv4Tn6Wb8Yc3Hs5", "dose4Jk8Vq1Xw7Nf2Gd"
		row                 = `"zoë.okonkwo@mail.example","078-05-1120","frozen since audit, owes 48213.77"`
	)
	sh := newShell(t)
	sh.write("people.jsonl", `{"inputs":[[`+row+`]]}`)
	sh.env = append(sh.env, "GITHUB_STEP_SUMMARY="+sh.path("out/step.md"))
	server := &parrot{random: rand.New(rand.NewPCG(1, 2))}
	var private []string
	var probes, way int64 // both are under the parrot's lock
	script := func(passing, from int64, plain bool, texts ...string) {
		server.mu.Lock()
		defer server.mu.Unlock()
		probes, way, server.plain, private = passing, from, plain, texts
		_ = os.RemoveAll(sh.path("out"))
		_ = os.Mkdir(sh.path("out"), 0o755)
	}
	answer := func(_ int64, w http.ResponseWriter, _ *http.Request) {
		server.mu.Lock()
		probes, way = probes-1, way+1
		passes, n, texts := probes >= 0, way, private
		server.mu.Unlock()
		if passes {
			answerAfter(0, w)
		} else {
			server.refuse(n, w, texts...)
		}
	}
	url := sh.scriptedEndpoint("", answer)
	for target, secret := range map[string]string{"--endpoint e": token, "--url " + url + "/?sig=" + query: query} {
		test := func(line string) *process {
			return sh.loadtest(line+" --payload people.jsonl "+target, "--header", "X-Tenant: "+header)
		}
		script(1, 0, false, header, secret, row)
		p := test("run --rate 160 --duration 300ms --warmup 0s --arrivals even --yes --out out/run --raw out/raw")
		p.exits(1).says("BAD_REQUEST: Upstream rejected").expect(len(p.Causes) >= 7, "every kind of refusal")
		p.keepsFrom(server, header, secret, row)
		// These ways are final, so that no probe is tried again.
		for _, n := range []int64{0, 2} {
			script(0, n-1, false, header, secret, row)
			test("size --peak-qps 5 --yes").exits(2).says("Upstream rejected").keepsFrom(server, header, secret, row)
			script(0, n-1, true, header, secret)
			test("check").exits(2).says("Upstream rejected").keepsFrom(server, header, secret)
		}
	}

	// The token endpoint echoes the client's secret, and the management API its token.
	for path, secret := range map[string]string{"/oidc/v1/token": clientSecret, "/api/2.0/serving-endpoints/e": token} {
		script(0, 0, secret == token)
		workspace := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if r.URL.Path == path {
				server.refuse(0, w, slices.Repeat([]string{secret}, 8)...)
			} else {
				fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, token)
			}
		}))
		sh.Cleanup(workspace.Close)
		sh.env = append(sh.env, "DATABRICKS_HOST="+workspace.URL)
		sh.loadtest("check --endpoint e").exits(2).says("Upstream rejected").keepsFrom(server, secret)
	}
}
