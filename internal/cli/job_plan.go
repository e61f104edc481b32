package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/loadtest/loadtest/internal/cluster"
	"github.com/loadtest/loadtest/internal/payload"
)

// submitterFlags act on this machine, and not on the cluster.
var submitterFlags = []string{"plan", "profile", "out", "json", "yes", "baseline", "margin"}

// packPlan writes the test's flags as a plan, and lists the files that must travel with it.
func (j *remoteJob) packPlan() (plan []byte, files jobFiles, err error) {
	files = jobFiles{}
	j.flags.Visit(func(f *pflag.Flag) {
		if err != nil || j.own.Lookup(f.Name) != nil || slices.Contains(submitterFlags, f.Name) {
			return
		}
		values := flagValues(f)
		for i := 0; i < len(values) && slices.Contains(pathFlags, f.Name); i++ {
			if values[i], err = files.add(values[i]); err != nil {
				err = fmt.Errorf("--%s: %w", f.Name, err)
				return
			}
		}
		plan = fmt.Appendf(plan, "%s: %s\n", f.Name, yamlValue(values))
	})
	return plan, files, err
}

// yamlValue writes JSON, which is YAML that leaves no doubt about where a string ends.
func yamlValue(values []string) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(values) // strings always have a JSON form
	list := strings.TrimSpace(text.String())
	if len(values) == 1 {
		return list[1 : len(list)-1]
	}
	return list
}

// jobFiles are local paths, by their names beside the uploaded plan.
type jobFiles map[string]string

// add takes a file or folder, perhaps with a weight, and returns what stands for it in the uploaded plan.
func (files jobFiles) add(argument string) (string, error) {
	if argument == "-" {
		return "", errors.New("a Job cannot read stdin; save it in a file")
	}
	local, weight := payload.ModelFolder(argument), ""
	info, err := os.Stat(local)
	if colon := strings.LastIndexByte(argument, ':'); err != nil && colon > 1 {
		local, weight = payload.ModelFolder(argument[:colon]), argument[colon:]
		info, err = os.Stat(local)
	}
	switch {
	case err != nil && strings.HasPrefix(argument, "/Volumes/"): // the cluster reads it where it is
		return argument, nil
	case err != nil:
		return "", err
	}
	// The count keeps apart files of one name, and the name keeps its extension.
	name := path.Join(cluster.FilesFolder, strconv.Itoa(len(files)), filepath.Base(local))
	if !info.IsDir() {
		files[name] = local
		return name + weight, nil
	}
	// Of a model only the examples travel, and not its weights.
	if examples, err := payload.ModelFiles(local); err != nil || examples != nil {
		for _, example := range examples {
			files[path.Join(name, example)] = filepath.Join(local, example)
		}
		return name + weight, err
	}
	before := len(files)
	err = fs.WalkDir(os.DirFS(local), ".", func(part string, entry fs.DirEntry, err error) error {
		switch hidden := part != "." && strings.HasPrefix(path.Base(part), "."); {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case !hidden && !entry.IsDir():
			files[path.Join(name, part)] = filepath.Join(local, part)
		}
		return nil
	})
	if err == nil && len(files) == before {
		err = fmt.Errorf("the folder %s has no data files", local)
	}
	return name + weight, err
}

// publicHost gives the host of a URL that is fit to be stored in a workspace.
func publicHost(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return "", errors.New("a Job's --url is stored in the workspace, so it must be a whole URL with no password and no query")
	}
	return u.Host, nil
}
