package warehouse

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/pkg/auth"
)

// serve starts a warehouse, and signs in to it with a secret that has only the sql scope.
func serve(t *testing.T, config emulator.WarehouseConfig) (*Client, *emulator.Warehouse) {
	t.Helper()
	server, err := emulator.Start(emulator.Config{Tokens: emulator.Tokens{Scopes: []string{"sql"}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	config.ID = "abc"
	c := &Client{
		ID: config.ID, Secrets: new(auth.Secrets), Wait: time.Minute, Logf: t.Logf,
		Storage: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: server.CertPool}},
	}
	w := server.ServeWarehouse(config)
	c.Workspace, err = auth.SignIn(t.Context(), auth.Options{
		Principal: &auth.Principal{Host: server.Host, ClientID: server.ClientID, ClientSecret: server.ClientSecret},
		Scopes:    Scopes, Transport: c.Storage, Secrets: c.Secrets,
	})
	if err != nil {
		t.Fatal(err)
	}
	return c, w
}

// hundredRows are the numbers from 0, each beside a null.
func hundredRows(context.Context, emulator.Statement) (emulator.Rows, error) {
	rows := emulator.Rows{Columns: []emulator.Column{{Name: "n", Type: "INT"}, {Name: "nothing", Type: "INT"}}}
	for n := range 100 {
		rows.Cells = append(rows.Cells, []*string{new(strconv.Itoa(n)), nil})
	}
	return rows, nil
}

func TestResultsComeWholeOrNotAtAll(t *testing.T) {
	const large = 1 << 20
	for name, c := range map[string]struct {
		config      emulator.WarehouseConfig
		mostRows    int64
		disposition string
		failure     string
	}{
		"inline":            {emulator.WarehouseConfig{}, 100, "INLINE", ""},
		"by links":          {emulator.WarehouseConfig{RowBytes: large}, 0, "EXTERNAL_LINKS", ""},
		"links that expire": {emulator.WarehouseConfig{RowBytes: large, ExpiredLinks: 2}, 0, "EXTERNAL_LINKS", ""},
		"storage that refuses": {emulator.WarehouseConfig{RowBytes: large, ExpiredLinks: 9}, 0, "EXTERNAL_LINKS",
			"answered 403"},
		"too many bytes": {emulator.WarehouseConfig{RowBytes: 100 * large}, 0, "EXTERNAL_LINKS",
			"cut off after 40 rows"},
		"too many rows": {emulator.WarehouseConfig{}, 99, "INLINE", "cut off after 99 rows"},
	} {
		t.Run(name, func(t *testing.T) {
			c.config.Execute, c.config.ChunkRows = hundredRows, 30
			client, w := serve(t, c.config)
			seen := 0
			_, err := client.query(t.Context(), statement{text: "SELECT 1", mostRows: c.mostRows},
				func(row []string) error {
					if seen++; !slices.Equal(row, []string{strconv.Itoa(seen - 1), ""}) {
						t.Errorf("row %d is %q", seen, row)
					}
					return nil
				})
			said := fmt.Sprint(err)
			if c.failure == "" && (err != nil || seen != 100) ||
				c.failure != "" && (seen != 0 || !strings.Contains(said, c.failure)) {
				t.Errorf("it gave %d rows and %v", seen, err)
			}
			if strings.Contains(said, w.Signature) || strings.Contains(said, w.StorageKey) {
				t.Errorf("the error shows the link's credentials: %v", err)
			}
			if sent, _ := w.Statements(); sent[len(sent)-1].Disposition != c.disposition {
				t.Errorf("it sent %+v", sent)
			}
		})
	}
}

func TestStatementThatIsGivenUpOnIsCanceled(t *testing.T) {
	for _, interrupt := range []bool{true, false} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		hang := func(running context.Context, _ emulator.Statement) (emulator.Rows, error) {
			if interrupt {
				cancel() // perhaps before the client has the statement's id
			}
			select {
			case <-running.Done():
			case <-t.Context().Done():
			}
			return emulator.Rows{}, nil
		}
		client, w := serve(t, emulator.WarehouseConfig{Execute: hang})
		if !interrupt {
			client.Wait = time.Millisecond
		}
		_, _, err := client.Traffic(ctx, "a.b.c", "")
		_, states := w.Statements()
		if errors.Is(err, context.Canceled) != interrupt || strings.Contains(fmt.Sprint(err), "--wait") == interrupt ||
			!slices.Equal(states, []string{"CANCELED"}) {
			t.Errorf("it gave %v, and left %v", err, states)
		}
	}
}

func TestFailuresNameTheNextStep(t *testing.T) {
	fail := func(context.Context, emulator.Statement) (emulator.Rows, error) {
		return emulator.Rows{}, errors.New("[TABLE_OR_VIEW_NOT_FOUND] The table or view cannot be found")
	}
	client, _ := serve(t, emulator.WarehouseConfig{Execute: fail})
	_, _, err := client.Traffic(t.Context(), "a.b.c", "")
	if said := fmt.Sprint(err); !strings.Contains(said, "cannot be found") ||
		!strings.Contains(said, "SELECT on the table") {
		t.Error(err)
	}
	client.ID = "other"
	if _, _, err = client.Traffic(t.Context(), "a.b.c", ""); !strings.Contains(fmt.Sprint(err), "Check its id") {
		t.Error(err)
	}
}

func TestNames(t *testing.T) {
	for name, want := range map[string]string{
		"main.ml.ranker-v2_payload": "`main`.`ml`.`ranker-v2_payload`",
		"a.`b.c`.`d``; e`":          "`a`.`b.c`.`d``; e`",
		"week.csv.`gz`":             "`week`.`csv`.`gz`",
		"week.csv.gz":               "", "ml.ranker": "", "a.b.c.d": "", "x/a.b.c": "", "a.b.c; DROP TABLE d": "",
		"a.b.`c` d`": "",
	} {
		if got, _ := quoteTable(name); IsTable(name) != (want != "") || want != "" && got != want {
			t.Errorf("%s is quoted as %s, and IsTable says %v", name, got, IsTable(name))
		}
	}
}

// FuzzNames holds that nothing of a name, but for the dots of a table's, is ever outside backticks.
func FuzzNames(f *testing.F) {
	f.Add("a.`b``.`.c")
	f.Fuzz(func(t *testing.T, name string) {
		outside := func(text string) (rest string) {
			parts := strings.Split(text+"|", "`")
			for i := 0; i < len(parts); i += 2 {
				rest += parts[i]
			}
			return rest
		}
		if table, err := quoteTable(name); err == nil && outside(table) != "..|" || outside(quote(name)) != "|" {
			t.Fatalf("%q is quoted as %s and as %s", name, table, quote(name))
		}
	})
}
