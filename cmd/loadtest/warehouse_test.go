package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/loadtest/loadtest/internal/emulator"
)

const (
	logTable     = "shop.ml.ranker_payload"
	featureTable = "shop.ml.features"
	logStart     = 1780272000_000000
)

// cannedTables answers as a warehouse would for a log of 40 requests, 50 ms apart, and for a table of 40 rows.
// That the statements mean what they should is tested on Spark, in internal/warehouse.
func cannedTables(_ context.Context, s emulator.Statement) (rows emulator.Rows, err error) {
	answer := func(n int, row func(i int) string) (emulator.Rows, error) {
		for i := range n {
			var cells []*string
			for cell := range strings.SplitSeq(row(i), "|") {
				cells = append(cells, &cell)
			}
			rows.Cells, rows.Columns = append(rows.Cells, cells), make([]emulator.Column, len(cells))
		}
		return rows, nil
	}
	has := func(part string) bool { return strings.Contains(s.Text, part) }
	at := func(i int) int64 { return logStart + int64(i)*50_000 }
	switch {
	case s.Text == "SELECT * FROM `shop`.`ml`.`ranker_payload` LIMIT 0":
		rows.Columns = []emulator.Column{{Name: "request_time", Type: "TIMESTAMP"}, {Name: "request", Type: "STRING"}}
	case s.Text == "SELECT * FROM `shop`.`ml`.`features` LIMIT 0":
		rows.Columns = []emulator.Column{{Name: "price", Type: "DOUBLE"}, {Name: "email", Type: "STRING"}}
	case has("LIMIT 0") || has("email"):
		err = fmt.Errorf("no answer for %s", s.Text)
	case has("SELECT count(*) FROM") || has("octet_length"):
		return answer(1, func(int) string { return "40" })
	case has("count_if"):
		return answer(1, func(int) string { return fmt.Sprintf("40|40.0|%d|%d|0|0", at(0), at(39)) })
	case has("GROUP BY"):
		return answer(40, func(i int) string { return fmt.Sprint(at(i), "|1|1.0") })
	case has("ORDER BY micros"):
		return answer(40, func(i int) string {
			return fmt.Sprintf(`{"micros":%d,"body":"{\"inputs\":[%d]}"}`, at(i), i)
		})
	case has("ORDER BY"):
		return answer(40, func(i int) string { return fmt.Sprintf(`{"price":%d.5}`, i) })
	default:
		return answer(40, func(i int) string { return fmt.Sprint(at(i)) })
	}
	return rows, err
}

func TestTablesGiveTrafficReplaysAndPayloads(t *testing.T) {
	sh := newShell(t)
	server := sh.emulate("endpoints: [{name: ranker, route_optimized: true, concurrency: 16}]")
	// Rows this large do not fit inline.
	w := server.ServeWarehouse(emulator.WarehouseConfig{ID: "abc", Execute: cannedTables, ChunkRows: 15,
		RowBytes: 1 << 20})
	const rows = " --payload " + featureTable + " --drop-columns email --warehouse abc"

	p := sh.loadtest("check --endpoint ranker" + rows).exits(0).says("in the warehouse with 40 rows of price")
	p.expect(strings.Contains(p.Preview[0], `"price"`), "bodies made of the rows")
	m := sh.mock(func(_ int64, w http.ResponseWriter, _ *http.Request) { answerAfter(0, w) })
	p = sh.loadtest("run --url " + m.URL + " --replay " + logTable + " --warehouse /sql/1.0/warehouses/abc").passes()
	p.expect(p.Requests.Scheduled == 40, "each logged request")

	p = sh.loadtest(quickSizing + "--traffic " + logTable + " --out sized" + rows)
	p.expect(p.saved().Traffic.Requests() == 40 && p.saved().Traffic.Interval == 10*ms, "the warehouse's counts")
	p.keeps(w.Signature, w.StorageKey, server.ClientSecret)

	if err := os.Mkdir(sh.path("plans"), 0o777); err != nil {
		t.Fatal(err)
	}
	sh.write("plans/later.yaml", "traffic: "+logTable+"\nwarehouse: abc\ngrowth: 2")
	before, _ := w.Statements()
	p = sh.loadtest("size --from sized --plan plans/later.yaml --out later --ca-cert ca.pem")
	after, _ := w.Statements()
	p.expect(p.saved().Traffic.Source == logTable && p.saved().Plan.Goal.Growth == 2 && len(after) > len(before),
		"the table read again")
}

func TestTablesAreRefusedWithTheNextStep(t *testing.T) {
	sh := newShell(t)
	const run = "run --endpoint e --rate 1 --payload "
	for line, words := range map[string]string{
		run + featureTable:                                  "give the id of a SQL warehouse with --warehouse",
		run + "requests.jsonl --warehouse abc":              "--warehouse does not apply",
		run + featureTable + " --warehouse abc --shard 0/2": "export it to a file",
		"job " + run + featureTable + " --warehouse abc":    "export it to a Volume",
	} {
		sh.loadtest(line).exits(2).says(words)
	}
}

func TestInterruptCancelsTheStatement(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	sh := newShell(t)
	w := sh.emulate("").ServeWarehouse(emulator.WarehouseConfig{
		ID: "abc",
		Execute: func(ctx context.Context, _ emulator.Statement) (emulator.Rows, error) {
			select {
			case <-ctx.Done():
			case <-t.Context().Done():
			}
			return emulator.Rows{}, nil
		},
	})
	states := func() []string {
		_, states := w.Statements()
		return states
	}
	for i, line := range []string{"check --endpoint ranker --payload ", quickSizing + "--traffic "} {
		p := sh.start(line+logTable+" --warehouse abc").until("a statement", func() bool { return len(states()) > i })
		_ = p.cmd.Process.Signal(os.Interrupt)
		p.wait().exits(130).expect(slices.Equal(states()[i:], []string{"CANCELED"}), "a canceled statement")
	}
}
