package target

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/loadtest/loadtest/internal/echotest"
	"github.com/loadtest/loadtest/internal/emulator"
	"github.com/loadtest/loadtest/pkg/result"
	"github.com/loadtest/loadtest/pkg/sizing"
)

const usualUpdate = 10 * time.Minute

func onConcurrency(t *testing.T, test func(*stage)) {
	t.Helper()
	onStage(t, sizeKinds["concurrency"], usualUpdate, test)
}

// onBothProducts runs a test on a serving endpoint and on a search endpoint.
func onBothProducts(t *testing.T, test func(*testing.T, *stage)) {
	for _, kind := range []string{"concurrency", "target"} {
		t.Run(kind, func(t *testing.T) { onStage(t, sizeKinds[kind], usualUpdate, func(s *stage) { test(s.t, s) }) })
	}
}

func TestEachKindOfSize(t *testing.T) {
	const first = "served_entities.0."
	for name, c := range map[string]struct{ path, want, risks string }{
		"concurrency": {first + "[min_provisioned_concurrency,max_provisioned_concurrency]", "[24,24]", ""},
		"workload size": {
			first + "[max_provisioned_concurrency,workload_size,scale_to_zero_enabled,new,environment_vars.API_KEY]",
			`[24,false,"x","marker-plain-key"]`, "",
		},
		"split": {
			"[served_entities.#.max_provisioned_concurrency,traffic_config.routes.#.traffic_percentage]",
			"[[24,12,4],[80,15,5]]", "",
		},
		"throughput": {
			first + "[min_provisioned_throughput,max_provisioned_throughput]", "[3000,3000]", "burst_scaling_unknown",
		},
		"model units":  {first + "[provisioned_model_units,burst_scaling_enabled]", "[150,false]", ""},
		"target":       {"target_qps", "900", ""},
		"first target": {"target_qps", "900", "no_target_to_restore"},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, sizeKinds[name], usualUpdate, func(s *stage) {
				t, r := s.t, s.plan()
				equal(t, "risks", codes(r.Record().Risks), c.risks)
				check(t, r.Restore(t.Context()))
				wantIs(t, r.Apply(t.Context(), &sizing.Recommendation{}), errNoSize)
				for range 2 {
					check(t, r.Apply(t.Context(), &s.first))
				}
				equal(t, "resized", gjson.Get(s.deployed(), c.path).Raw, c.want)
				s.wantRestore(r, result.Restored)
				equal(t, "still updating", s.busy(), false)
				s.wantRestore(r, result.Restored)
				s.wantDeployed(s.original)
				equal(t, "writes", s.writes, 2)
			})
		})
	}
}

func TestIntentIsSavedBeforeEachWriteAndHoldsNoSecret(t *testing.T) {
	onConcurrency(t, func(s *stage) {
		t := s.t
		s.onWrites(func(n int, pass func() answer) answer {
			record := must(result.OpenResize(s.folder))
			equal(t, "writes recorded", len(record.Writes), n)
			want := []string{"min 24, max 24", "min 4, max 8"}[n-1]
			equal(t, "size recorded", record.Writes[n-1].Sizes.String(), want)
			return pass()
		})
		s.wantRestore(s.resized(), result.Restored)
		for _, file := range must(os.ReadDir(s.folder)) {
			saved := string(must(os.ReadFile(filepath.Join(s.folder, file.Name()))))
			for _, private := range []string{"marker", "API_KEY", "secrets/"} {
				equal(t, private+" in "+file.Name(), strings.Contains(saved, private), false)
			}
		}
	})
}

func TestFullDiskStopsAResizeButNotItsUndoing(t *testing.T) {
	onConcurrency(t, func(s *stage) {
		t, r := s.t, s.resized()
		r.RecordIn(filepath.Join(s.folder, "gone"))
		wantError(t, r.Apply(t.Context(), &s.second), "cannot save")
		wantError(t, r.Keep(), "cannot save")
		check(t, r.Restore(t.Context()))
		equal(t, "writes", s.writes, 2)
		s.wantDeployed(s.original)
	})
}

func TestServersWordsShowNoVariable(t *testing.T) {
	onConcurrency(t, func(s *stage) {
		random := rand.New(rand.NewPCG(1, 0))
		for range 100 {
			said := "Invalid value: " + echotest.Echo(random, plainSecret, true)
			s.onWrites(func(int, func() answer) answer {
				return answer{http.StatusBadRequest, string(encode(object{"message": said}))}
			})
			err := s.plan().Apply(s.t.Context(), &s.first)
			wantError(s.t, err, "HTTP 400: Invalid value")
			equal(s.t, "leak of "+said, echotest.Leak(err.Error(), "", plainSecret), "")
		}
	})
}

func TestInterruptInMidUpdate(t *testing.T) {
	onBothProducts(t, func(t *testing.T, s *stage) {
		ctx, interrupt := context.WithCancel(t.Context())
		s.onWrites(func(_ int, pass func() answer) answer {
			interrupt()
			return pass()
		})
		r := s.plan()
		wantIs(t, r.Apply(ctx, &s.first), context.Canceled)
		s.wantRestore(r, result.Restored)
		equal(t, "writes", s.writes, 2)
		s.wantDeployed(s.original)
	})
}

// lagReads makes every read show the endpoint as it was some time before.
func (s *stage) lagReads(lag time.Duration) {
	type moment struct {
		at time.Time
		answer
	}
	history := []moment{{answer: s.describe()}}
	next := s.between
	s.between = func(r *http.Request, pass func() answer) answer {
		if isWrite(r) {
			defer func() { history = append(history, moment{time.Now(), s.describe()}) }()
			return next(r, pass)
		}
		history = append(history, moment{time.Now(), pass()})
		for len(history) > 1 && time.Since(history[1].at) >= lag {
			history = history[1:]
		}
		return history[0].answer
	}
}

func TestAmbiguousWritesAreSettledByWatching(t *testing.T) {
	t.Run("answered 504, and shown late", func(t *testing.T) {
		onBothProducts(t, func(_ *testing.T, s *stage) {
			s.onWrites(func(_ int, pass func() answer) answer {
				pass()
				return erring(http.StatusGatewayTimeout)
			})
			s.lagReads(30 * time.Second)
			s.wantRestore(s.resized(), result.Restored)
			s.wantDeployed(s.original)
		})
	})
	t.Run("interrupted, and taken late", func(t *testing.T) {
		onBothProducts(t, func(t *testing.T, s *stage) {
			ctx, interrupt := context.WithCancel(t.Context())
			s.onWrites(func(n int, pass func() answer) answer {
				if n > 1 {
					return pass()
				}
				time.AfterFunc(40*time.Second, func() { pass() })
				interrupt()
				return answer{}
			})
			wantIs(t, s.plan().Apply(ctx, &s.first), context.Canceled)
			s.wantRestore(s.resume(), result.Restored)
			s.wantDeployed(s.original)
		})
	})
	t.Run("accepted, and shown minutes late", func(t *testing.T) {
		onBothProducts(t, func(_ *testing.T, s *stage) {
			s.onWrites(func(_ int, pass func() answer) answer { return pass() })
			s.lagReads(4 * time.Minute)
			s.wantRestore(s.resized(), result.Restored)
			s.wantDeployed(s.original)
		})
	})
	t.Run("never taken", func(t *testing.T) {
		onBothProducts(t, func(t *testing.T, s *stage) {
			s.onWrites(func(int, func() answer) answer { return erring(http.StatusInternalServerError) })
			r := s.plan()
			wantError(t, r.Apply(t.Context(), &s.first), "HTTP 500")
			s.wantRestore(r, result.Restored)
			equal(t, "writes", s.writes, leastTries)
		})
	})
	t.Run("read as it was before the resize", func(t *testing.T) {
		onBothProducts(t, func(_ *testing.T, s *stage) {
			before := s.describe()
			s.resized()
			until := time.Now().Add(30 * time.Second)
			s.between = func(r *http.Request, pass func() answer) answer {
				if !isWrite(r) && time.Now().Before(until) {
					return before
				}
				return pass()
			}
			s.wantRestore(s.resume(), result.Restored)
			s.wantDeployed(s.original)
		})
	})
}

func TestRestoreIsRetriedUntilTheWaitEnds(t *testing.T) {
	for _, failing := range []string{"writes", "all calls"} {
		t.Run(failing, func(t *testing.T) {
			onBothProducts(t, func(t *testing.T, s *stage) {
				r := s.resized()
				start := time.Now()
				s.between = func(r *http.Request, pass func() answer) answer {
					if time.Since(start) < 2*restoreWait-time.Minute && (isWrite(r) || failing == "all calls") {
						return erring(http.StatusInternalServerError)
					}
					return pass()
				}
				wantError(t, r.Restore(t.Context()), "try again later")
				equal(t, "minutes of trying", time.Since(start).Truncate(time.Minute), restoreWait)
				s.wantRestore(s.resume(), result.Restored)
				s.wantDeployed(s.original)
			})
		})
	}
}

func TestAnUpdateHasItsSixHours(t *testing.T) {
	onStage(t, sizeKinds["concurrency"], 6*time.Hour, func(s *stage) {
		s.wantRestore(s.resized(), result.Restored)
		s.wantDeployed(s.original)
	})
	onStage(t, sizeKinds["target"], 7*time.Hour, func(s *stage) {
		wantError(s.t, s.plan().Apply(s.t.Context(), &s.first), "not finished after 6h")
	})
}

func TestFailedAndRefusedUpdates(t *testing.T) {
	kind := sizeKinds["concurrency"]
	kind.config.Workspace.ConcurrencyQuota = 40
	onStage(t, kind, usualUpdate, func(s *stage) {
		t, r := s.t, s.plan()
		wantError(t, r.Apply(t.Context(), &s.second), "concurrency quota")
		s.server.FailNextUpdate(stageService)
		err := r.Apply(t.Context(), &s.first)
		wantIs(t, err, ErrUpdateFailed)
		wantError(t, err, "failed to start")
		s.wantRestore(r, result.Restored)
		equal(t, "writes", s.writes, 2)

		r = s.resized()
		equal(t, "risks", codes(r.Record().Risks), "failed_update_replaced")
		for range leastTries + 1 {
			s.server.FailNextUpdate(stageService)
		}
		wantIs(t, r.Restore(t.Context()), ErrUpdateFailed)
		s.wantRestore(s.resume(), result.Restored)
		s.wantDeployed(s.original)
	})
}

func TestUndoThatChangesNothingIsNotRepeatedForEver(t *testing.T) {
	onConcurrency(t, func(s *stage) {
		r := s.resized()
		s.onWrites(func(int, func() answer) answer {
			s.colleague(func(object) {})
			return s.describe()
		})
		wantError(s.t, r.Restore(s.t.Context()), "shows the old size")
	})
}

func TestTargetThatCannotBeRemoved(t *testing.T) {
	onStage(t, sizeKinds["first target"], usualUpdate, func(s *stage) {
		r := s.resized()
		s.onWrites(func(int, func() answer) answer { return erring(http.StatusBadRequest) })
		start := time.Now()
		wantError(s.t, r.Restore(s.t.Context()), "no target_qps to go back to")
		equal(s.t, "gave up soon", time.Since(start) < time.Minute, true)
		equal(s.t, "state", must(result.OpenResize(s.folder)).State, result.Outstanding)
	})
}

func setFields(fields object) func(object) {
	return func(config object) { maps.Copy(firstEntity(config), fields) }
}

func addCanary(fields object) func(object) {
	return func(config object) {
		canary := maps.Clone(firstEntity(config))
		canary["name"] = "canary"
		maps.Copy(canary, fields)
		config["served_entities"] = append(config["served_entities"].([]any), canary)
	}
}

func TestColleaguesChangeDuringTheProof(t *testing.T) {
	const least, most = "min_provisioned_concurrency", "max_provisioned_concurrency"
	both := func(a, b func(object)) func(object) { return func(config object) { a(config); b(config) } }
	replace := both(renameEntity, setFields(object{"entity_name": "shop.ml.other"}))
	for name, c := range map[string]struct {
		theirs func(object)
		// left is what should be left of that on the original, where that is not just the same.
		left  func(object)
		state result.ResizeState
	}{
		"a deploy":               {deployVersion, nil, result.Restored},
		"another model":          {replace, nil, result.Restored},
		"scale to zero":          {setFields(object{"scale_to_zero_enabled": true}), nil, result.Restored},
		"the original size":      {setFields(object{least: 4, most: 8}), nil, result.Restored},
		"a canary":               {addCanary(object{least: 12, most: 12}), nil, result.Restored},
		"a canary with our size": {addCanary(object{least: 24, most: 24}), nil, result.Superseded},
		"their own size":         {setOwnSize, nil, result.Superseded},
		"a model and their size": {both(replace, setOwnSize), nil, result.Superseded},
		"their maximum": {
			setFields(object{most: 64}), setFields(object{least: 24, most: 64}), result.Superseded,
		},
	} {
		t.Run(name, func(t *testing.T) {
			onConcurrency(t, func(s *stage) {
				t, r := s.t, s.resized()
				s.colleague(c.theirs)
				wantIs(t, r.Unchanged(t.Context()), ErrChangedByOthers)
				wantIs(t, r.Apply(t.Context(), &s.second), ErrChangedByOthers)
				s.wantRestore(r, c.state)
				if c.left == nil {
					c.left = c.theirs
				}
				s.wantDeployed(edited(s.original, c.left))
			})
		})
	}
}

func TestRenamedEntitiesAreNeverGuessedAt(t *testing.T) {
	entity := func(name, model string, size int) result.EntitySize {
		return result.Entity{Name: name, Model: model, MinConcurrency: size, MaxConcurrency: size}.Size()
	}
	for _, c := range []struct {
		models [2]string
		want   string
		state  result.ResizeState
	}{
		{[2]string{"x", "y"}, "a2 (min 4, max 4) and b2 (min 16, max 16)", result.Restored},
		{[2]string{"x", "x"}, "a2 (min 16, max 16) and b2 (min 16, max 16)", result.Superseded},
	} {
		at := func(a, b string, size int) result.Sizes {
			return result.Sizes{entity(a, c.models[0], size), entity(b, c.models[1], 16)}
		}
		record := &result.Resize{
			Original: result.Snapshot{Sizes: at("a", "b", 4)}, Writes: []result.Write{{Sizes: at("a", "b", 16)}},
		}
		sizes, state := undo(record, result.Snapshot{Sizes: at("a2", "b2", 16)})
		equal(t, "sizes", sizes.String(), c.want)
		equal(t, "state", state, c.state)
	}
}

func TestColleaguesLongUpdatesDoNotUseUpTheWait(t *testing.T) {
	onStage(t, sizeKinds["concurrency"], time.Hour, func(s *stage) {
		r := s.resized()
		s.onWrites(func(n int, pass func() answer) answer {
			if n <= leastTries+1 {
				s.colleague(deployVersion)
			}
			return pass()
		})
		s.wantRestore(r, result.Restored)
		s.wantDeployed(edited(s.original, deployVersion))
	})
}

func TestRestoreLosesNoSecretThatAColleagueAdded(t *testing.T) {
	onConcurrency(t, func(s *stage) {
		r := s.resized()
		s.colleague(setFields(object{"environment_vars": object{"KEY": "********"}}))
		wantError(s.t, r.Restore(s.t.Context()), "variable KEY")
		equal(s.t, "writes", s.writes, 1)
	})
}

func TestNewEndpointOfTheSameNameIsLeftAlone(t *testing.T) {
	onBothProducts(t, func(t *testing.T, s *stage) {
		r := s.resized()
		s.between = func(_ *http.Request, pass func() answer) answer {
			return answer{http.StatusOK, edited(pass().body, func(e object) { e["id"] = "another" })}
		}
		s.wantRestore(r, result.Superseded)
		equal(t, "writes", s.writes, 1)
	})
}

func TestKeptSizeIsUndoneOnlyOnce(t *testing.T) {
	onBothProducts(t, func(t *testing.T, s *stage) {
		check(t, s.resized().Keep())
		kept := s.deployed()
		s.wantRestore(s.resume(), result.Restored)
		s.wantDeployed(s.original)
		s.colleague(func(config object) { maps.Copy(config, decode([]byte(kept))) })
		s.wantRestore(s.resume(), result.Restored)
		s.wantDeployed(kept)
	})
}

func TestRestoreRefusesAnotherWorkspace(t *testing.T) {
	onConcurrency(t, func(s *stage) {
		for _, move := range []func(*result.Resize){
			func(r *result.Resize) { r.Workspace = "https://other.test" },
			func(r *result.Resize) { r.WorkspaceID = "7" },
		} {
			record := s.plan().Record()
			move(record)
			_, err := ResumeResize(s.t.Context(), s.folder, record, s.spec(), Network{Transport: s}, s.secrets)
			wantError(s.t, err, "you are signed in to "+stageHost, "--profile")
		}
	})
}

func TestServerSetFieldsAreNotSentBack(t *testing.T) {
	onStage(t, sizeKinds["throughput"], usualUpdate, func(s *stage) {
		s.between = func(_ *http.Request, pass func() answer) answer {
			a := pass()
			return answer{a.status, edited(a.body, func(e object) {
				if config, ok := e["config"].(object); ok {
					config["auto_capture_config"] = object{"enabled": true, "catalog_name": "shop"}
					setFields(object{
						"min_dbus": 106, "max_dbus": 106, "workload_size": "Small", "workload_type": "GPU_XLARGE_8",
						"foundation_model": object{"price": "1"},
					})(config)
				}
			})}
		}
		r := s.resized()
		equal(s.t, "risks", codes(r.Record().Risks), "burst_scaling_unknown legacy_inference_table")
		s.wantRestore(r, result.Restored)
		s.wantDeployed(s.original)
	})
}

func TestSharedSearchEndpointIsARisk(t *testing.T) {
	kind := sizeKinds["target"]
	second := kind.config.Indexes[0]
	second.Name += "2"
	kind.config.Indexes = []emulator.Index{kind.config.Indexes[0], second}
	onStage(t, kind, usualUpdate, func(s *stage) {
		equal(s.t, "risks", codes(s.plan().Record().Risks), "resize_shared_endpoint")
	})
}

func TestResizeIsRefused(t *testing.T) {
	t.Parallel()
	config := searching(emulator.SearchEndpoint{StorageOptimized: true}, emulator.Index{})
	config.Endpoints = []emulator.Endpoint{
		{Name: "outside", Kind: emulator.ExternalModel, PlaintextKey: true},
		{Name: "masked", Environment: map[string]string{"KEY": "********"}},
		{Name: "theirs", Deny: []emulator.Grant{emulator.CanManage}},
		{Name: "busy", Updating: time.Hour},
	}
	w := start(t, config)
	for want, spec := range map[string]Spec{
		"no size to set": {Endpoint: "outside"}, "variable KEY": {Endpoint: "masked"},
		"Can Manage":  {Endpoint: "theirs"},
		"in progress": {Endpoint: "busy"}, "storage-optimized": byName, "leave out --verify": {URL: w.Host},
	} {
		_, err := w.resolve(spec).PlanResize(t.Context(), 0)
		wantError(t, err, want)
	}
	mixed := gjson.Parse(`{"config":{"served_entities":[{"name":"a"},
		{"name":"b","external_model":{"openai_config":{}}}]}}`)
	wantError(t, checkWritable(endpoint{mixed}), "provider's key of served entity b")
}
