package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/loadtest/loadtest/internal/payload"
	"github.com/loadtest/loadtest/internal/target"
	"github.com/loadtest/loadtest/internal/warehouse"
	"github.com/loadtest/loadtest/pkg/auth"
)

// tableFlags may name a table in place of a file.
var tableFlags = []string{"payload", "replay", "traffic"}

// warehouseFlags are those that reading a table uses.
var warehouseFlags = []string{"warehouse", "profile", "ca-cert", "wait"}

var payloadWeight = regexp.MustCompile(`:[\d.]+%?$`)

// namesTable reports whether a flag's value is a table's name, and no file is found at path.
func namesTable(value, path string) bool {
	_, err := os.Stat(payloadWeight.ReplaceAllString(path, ""))
	return err != nil && warehouse.IsTable(payloadWeight.ReplaceAllString(value, ""))
}

func isTable(value string) bool { return namesTable(value, value) }

// checkTables refuses a table with no warehouse, and a warehouse with no table.
func (o *options) checkTables() error {
	for _, name := range tableFlags {
		flag := o.flags.Lookup(name)
		switch {
		case flag == nil || !slices.ContainsFunc(flagValues(flag), isTable):
		case o.warehouse == "":
			return fmt.Errorf("--%s names no file; if it is a table, give the id of a SQL warehouse with --warehouse",
				name)
		case o.shard != "":
			return fmt.Errorf("--%s names a table, which could change between one shard's reading and the next; "+
				"export it to a file that all of them read", name)
		default:
			return nil
		}
	}
	if o.typed("warehouse") { // a plan's may be for a key that was replaced, or that this command passes over
		return errors.New("--warehouse does not apply, as none of --payload, --replay and --traffic names a table " +
			"(CATALOG.SCHEMA.TABLE); leave it out")
	}
	return nil
}

// openWarehouse signs in for itself, as a plain URL and --from have no workspace, and a token may need the sql scope.
func (a *app) openWarehouse(ctx context.Context, o *options) (*warehouse.Client, error) {
	network, err := target.NewNetwork(o.caCert, a.secrets)
	if err != nil {
		return nil, err
	}
	workspace, err := target.SignIn(ctx, auth.Options{Profile: o.target.Profile, Scopes: warehouse.Scopes}, network,
		a.secrets)
	if err != nil {
		return nil, fmt.Errorf("--warehouse: %w", err)
	}
	return &warehouse.Client{
		ID:        path.Base(o.warehouse), // its HTTP path ends in its id
		Workspace: workspace, Storage: network.Transport, Secrets: a.secrets, Wait: cmp.Or(o.wait, defaultWait),
		Logf: a.say,
	}, nil
}

// loadPayload reads --payload or --replay, from files and tables.
func (s *session) loadPayload(ctx context.Context, o payload.Options) (*payload.Set, error) {
	if isTable(o.Replay) || slices.ContainsFunc(o.Files, isTable) {
		if s.tables == nil {
			var err error
			if s.tables, err = s.openWarehouse(ctx, s.options); err != nil {
				return nil, err
			}
		}
		client := s.tables
		defer client.Settle()
		o.Table = func(name string) payload.Fetch {
			switch {
			case !isTable(name):
				return nil
			case o.Replay != "":
				return client.Replay(ctx, name, o.Seed)
			}
			return client.Payload(ctx, name, o.Seed)
		}
	}
	return interruptible(ctx, func() (*payload.Set, error) { return payload.Load(o) })
}
