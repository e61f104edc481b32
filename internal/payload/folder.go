package payload

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// parts lists a folder's data files, without the markers and checksums that Spark leaves beside them.
func (s *source) parts(name string) ([]string, error) {
	info, err := s.stat(name)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, cmp.Or(errors.Unwrap(err), err))
	}
	if !info.IsDir() {
		return []string{name}, nil
	}
	walk := filepath.WalkDir
	if s.FS != nil {
		walk = func(root string, visit fs.WalkDirFunc) error { return fs.WalkDir(s.FS, root, visit) }
	} else if !os.IsPathSeparator(name[len(name)-1]) {
		name += string(filepath.Separator) // so that a link to a folder is followed
	}
	var names []string
	err = walk(name, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == name {
			return err
		}
		hidden := strings.IndexAny(entry.Name(), "._") == 0
		switch {
		case entry.Name() == "_delta_log":
			return fmt.Errorf("%s is a Delta table, whose files include deleted rows; export the table as Parquet", name)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case entry.Name() == modelFile:
			return fmt.Errorf("%s holds an MLflow model; give its own folder, %s", name, filepath.Dir(file))
		case entry.IsDir() && strings.Contains(entry.Name(), "="):
			s.skipped("partition columns, which are only in the names of folders, are not sent")
		case !hidden && !entry.IsDir():
			names = append(names, file)
		}
		return nil
	})
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("the folder %s has no data files", name)
	}
	return names, err
}
