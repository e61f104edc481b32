package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/choice"
	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/internal/study"
	"github.com/loadtest/loadtest/pkg/result"
)

// mostBatchSizes leaves each a minute of the default budget.
const mostBatchSizes = 10

// batchFlags are --try-rows and its goal.
type batchFlags struct {
	sizes    []string
	peakRows float64
}

func (b *batchFlags) addFlags(f *pflag.FlagSet) {
	f.StringSliceVar(&b.sizes, "try-rows", nil,
		"size for each of these `numbers` of rows in a request, such as 1,8,32, and name the cheapest")
	f.Float64Var(&b.peakRows, "peak-rows", 0, "the most `rows` a second to serve, with --try-rows")
}

// parse gives the batch sizes, smallest first.
func (b *batchFlags) parse() (sizes []int, err error) {
	for _, text := range b.sizes {
		rows, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || (payload.Options{Rows: strconv.Itoa(rows)}).Check() != nil {
			return nil, fmt.Errorf("--try-rows has %q, which is no number of rows; write it as 1,8,32", text)
		}
		if slices.Contains(sizes, rows) {
			return nil, fmt.Errorf("--try-rows has %d twice; leave one out", rows)
		}
		sizes = append(sizes, rows)
	}
	switch {
	case len(sizes) == 0:
		return nil, errors.New("--peak-rows needs the batch sizes to try, such as --try-rows 1,8,32")
	case len(sizes) > mostBatchSizes:
		return nil, fmt.Errorf("--try-rows takes at most %d sizes, as they share one --budget", mostBatchSizes)
	case b.peakRows == 0:
		return nil, errors.New("--try-rows needs the rows a second to size for, such as --peak-rows 4800")
	}
	slices.Sort(sizes)
	return sizes, nil
}

// triesRows reports whether batch sizes are to be measured. A typed --from or --latency beats a plan that has them.
func (j *sizeJob) triesRows() bool {
	return j.typed("try-rows") || j.typed("peak-rows") ||
		(j.given("try-rows") || j.given("peak-rows")) && !j.typed("from") && !j.typed("latency")
}

func (j *sizeJob) checkBatchFlags() error {
	if slices.Contains(j.payload.Files, "-") {
		return errors.New("--try-rows reads its table once for each size, so it cannot be stdin; save it in a file")
	}
	return cmp.Or(
		j.refuse("to --try-rows, which sets the rows of each request itself", "rows", "replay"),
		j.refuse("to --try-rows, whose goal is --peak-rows",
			"peak-qps", "baseline-qps", "traffic", "traffic-unit", "growth"),
		j.refuse("to --try-rows, which sends load; `loadtest choose` judges its saved runs anew", "from", "latency"),
		j.refuse("to --try-rows; use it afterwards, with the --rows that was cheapest",
			"verify", "keep", "baseline", "margin", "raw"),
		j.refuse("to --try-rows, which runs on one machine", "shard", "launched"),
	)
}

// batchTrial is a sizing for each of several batch sizes, on one sign-in.
type batchTrial struct {
	*sizeJob
	*session
	sizes []int
	// whole holds the table, and the folders of the sizes.
	whole   *result.Folder
	folders []*result.Folder
	startAt time.Time
	// blank is the run before anything particular to a batch size was put in it.
	blank result.Run
}

func (j *sizeJob) tryRows(ctx context.Context, a *app, plan result.Plan) (err error) {
	t := &batchTrial{sizeJob: j}
	if err := j.checkBatchFlags(); err != nil {
		return err
	}
	if t.sizes, err = j.batches.parse(); err != nil {
		return err
	}
	if _, t.startAt, err = j.parseShard(); err != nil {
		return err
	}
	if err := t.measurement(0).checkStart(); err != nil {
		return err
	}
	// A taken folder shows before anything is sent, and a new default one is not left behind by a typing error.
	defer t.releaseFolders()
	if j.out != "" {
		if err := t.claimFolders(); err != nil {
			return err
		}
	}
	j.payload.Rows = strconv.Itoa(t.sizes[0])
	if t.session, err = a.open(ctx, &j.options, result.CommandSize, plan); err != nil {
		return err
	}
	defer t.close()
	if err := t.clear(ctx); err != nil {
		return err
	}
	if t.whole == nil {
		if err := t.claimFolders(); err != nil {
			return err
		}
	}
	s := choice.Among(t.measureAll(ctx), true)
	s.Command, s.Partial = string(result.CommandSize), ctx.Err() != nil
	s.Start, s.Target = t.blank.Start, &t.blank.Target
	saveChoice(t.whole, s)
	return a.show(j.json, s, nil)
}

func (t *batchTrial) claimFolders() (err error) {
	if t.whole, err = t.sizeJob.claimFolder(string(result.CommandSize)); err != nil {
		return err
	}
	for _, rows := range t.sizes {
		folder, err := result.Create(filepath.Join(t.whole.Dir(), fmt.Sprint("rows-", rows)))
		if err != nil {
			return err
		}
		t.folders = append(t.folders, folder)
	}
	t.whole.Release() // it holds runs, and must not look like one
	return nil
}

// releaseFolders removes those in which nothing was saved.
func (t *batchTrial) releaseFolders() {
	for _, folder := range t.folders {
		folder.Release()
	}
	if t.whole != nil {
		t.whole.Release()
	}
}

func (t *batchTrial) goalFor(rows int, budget time.Duration) result.Goal {
	goal := t.blank.Plan.Goal
	goal.PeakQPS, goal.Budget, goal.MaxRate = t.batches.peakRows/float64(rows), budget, t.maxRate()
	return goal
}

// maxRate is one limit for all. Held to twice its own low rate, a large batch would seldom fill the target, and
// its size would be too loose a bound to choose by.
func (t *batchTrial) maxRate() float64 {
	return cmp.Or(t.blank.Plan.Goal.MaxRate, 2*t.batches.peakRows/float64(t.sizes[0]))
}

func (t *batchTrial) budget() time.Duration {
	return cmp.Or(t.blank.Plan.Goal.Budget, study.DefaultBudget)
}

// clear states the whole plan, and asks its questions once.
func (t *batchTrial) clear(ctx context.Context) error {
	run := t.session.run
	if err := refuseStreamObjectives(run.Plan.Objectives); err != nil && !t.mayStream() {
		return err
	}
	if err := cmp.Or(t.takeWorkers(&run.Target), t.checkRows(t.sizes[0])); err != nil {
		return err
	}
	t.blank = *run
	t.blank.Findings, t.blank.Payload, t.blank.Probe = slices.Clone(t.sizeJob.remarks), result.Payload{}, result.Probe{}
	most := t.maxRate()
	requests := most * t.budget().Seconds()
	text := fmt.Sprintf("size for %s rows a second, in requests of %s rows: at most %v of load in all, "+
		"up to %s QPS and %.0f requests. It briefly overloads the target with each",
		rate(t.batches.peakRows), strings.Join(t.batches.sizes, ", "), t.budget(), rate(most), requests)
	if err := t.clearWithUser(ctx, text, most, requests); err != nil {
		return err
	}
	return t.measurement(0).checkStart()
}

// checkRows refuses a payload that is partly whole request bodies, which keep their own rows.
func (t *batchTrial) checkRows(rows int) error {
	if got := choice.Rows(t.session.run); rate(got) != rate(float64(rows)) {
		return fmt.Errorf("--try-rows needs a table, and this payload's requests have %s rows in place of %d; "+
			"give rows alone with --payload", rate(got), rows)
	}
	return nil
}

func (t *batchTrial) measurement(i int) *measurement {
	m := &measurement{session: t.session}
	if i == 0 {
		m.live.StartAt = t.startAt
	}
	return m
}

// measureAll gives every size a saved run, even one that could not be measured.
func (t *batchTrial) measureAll(ctx context.Context) (options []choice.Option) {
	end := time.Now().Add(max(time.Until(t.startAt), 0) + t.budget())
	for i, rows := range t.sizes {
		// A budget of zero would mean the default one.
		share := max(min(time.Until(end), t.budget())/time.Duration(len(t.sizes)-i), time.Millisecond)
		if i > 0 {
			t.session.run = new(t.blank)
			t.session.run.Start, t.session.run.Findings = time.Now().UTC(), slices.Clone(t.blank.Findings)
		}
		run := t.session.run
		run.Plan.Goal, run.Payload.Rows = t.goalFor(rows, share.Truncate(time.Millisecond)), float64(rows)
		if measured, err := t.measure(ctx, i); err != nil {
			t.giveUp(err)
		} else {
			run = measured
		}
		summary := study.Summarize(run)
		save(t.folders[i], run, summary)
		name := fmt.Sprint(rows, " rows")
		if rows == 1 {
			name = "1 row"
		}
		options = append(options, choice.Option{Name: name, Folder: t.folders[i].Dir(), Run: run, Summary: summary})
	}
	return options
}

func (t *batchTrial) measure(ctx context.Context, i int) (*result.Run, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	rows := t.sizes[i]
	t.say("Batch    of %d, for %s QPS", rows, rate(t.session.run.Plan.Goal.PeakQPS))
	if i > 0 {
		t.sizeJob.payload.Rows = strconv.Itoa(rows)
		// A sizing that gave up on its last replies has closed its connections.
		if t.attacker != nil {
			t.attacker.Close()
		}
		if err := t.prepare(ctx); err != nil {
			return nil, err
		}
		t.session.run.Target = t.blank.Target
		if err := t.checkRows(rows); err != nil {
			return nil, err
		}
	}
	m := t.measurement(i)
	m.folder = t.folders[i]
	m.attach()
	if err := m.offer(ctx, t.sizeJob); err != nil {
		return nil, err
	}
	return m.live.Own(), nil
}

// giveUp records why a size was not measured. One whose requests cannot be served has failed, and is not in doubt.
func (t *batchTrial) giveUp(err error) {
	run := t.session.run
	run.Partial, run.Stopped, run.Target = true, t.recordable(err.Error()), t.blank.Target
	_, tooLarge := errors.AsType[payload.TooLargeError](err)
	_, refused := errors.AsType[study.RefusedBodyError](err)
	switch {
	case errors.Is(err, context.Canceled):
		run.Stopped = "it was interrupted"
		return
	case tooLarge || refused:
		t.note(result.Error.Findingf(choice.BatchRefused, "A request of this size cannot be served: %v.", err))
	}
	t.say("         not measured: %s", run.Stopped)
}
