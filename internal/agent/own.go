package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"lull/internal/link"
)

// OwnFiles says which of a user's files for an agent may be carried into a sandbox.
type OwnFiles struct {
	// Folder holds them, inside and on the host, where Variable may name another.
	Folder   string `json:"folder"`
	Variable string `json:"variable"`
	// Carried lists the files and folders that may be chosen. None is for credentials.
	Carried []string `json:"carried"`
	// Dropped lists the settings that would be wrong in a sandbox.
	Dropped []string `json:"dropped"`
}

// Each start and wake sends the guest all that is carried.
const (
	maxCarriedBytes = 512 << 10
	// maxEntries counts folders too, and so ends a loop of links.
	maxEntries = 300
)

// CleanChoice checks a list of files and folders to carry, and returns it as it is kept.
func (o OwnFiles) CleanChoice(choice string) (string, error) {
	var names []string
	for name := range strings.SplitSeq(choice, ",") {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		name = path.Clean(strings.TrimPrefix(name, o.Folder+"/"))
		if top, _, _ := strings.Cut(name, "/"); !slices.Contains(o.Carried, top) {
			return "", fmt.Errorf("%.80q is not one of the instruction and settings files in %s: %s", name, o.Folder, strings.Join(o.Carried, ", "))
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ","), nil
}

// carrier gathers one agent's files.
type carrier struct {
	Agent
	host   Host
	folder string

	files          []link.AgentFile
	skipped        []string
	bytes, entries int
}

// Carry returns the user's files that choice names, without their credentials, and a line for
// each that it leaves out.
func (a Agent) Carry(choice string, host Host) (files []link.AgentFile, skipped []string) {
	c := carrier{Agent: a, host: host, folder: cmp.Or(os.Getenv(a.Own.Variable), inHome(a.Own.Folder))}
	for name := range strings.SplitSeq(choice, ",") {
		if name != "" {
			c.take(name)
		}
	}
	return c.files, c.skipped
}

func (c *carrier) take(name string) {
	var err error
	switch c.entries++; {
	case c.entries <= maxEntries:
		err = c.add(name)
	case c.entries == maxEntries+1:
		err = fmt.Errorf("it and the rest are past the first %d", maxEntries)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		// The agent reads this, and need not know the host's paths.
		err = pathErr.Err
	}
	if err != nil {
		c.skipped = append(c.skipped, fmt.Sprintf("%.200q (%v)", name, err))
	}
}

func (c *carrier) add(name string) error {
	real, info, err := c.host.find(filepath.Join(c.folder, name))
	if err != nil {
		return err
	} else if isForCredentials(name) || isForCredentials(real) {
		return errors.New("it is named as credentials are")
	}
	if info.IsDir() {
		entries, err := os.ReadDir(real)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") && entry.Name() != "node_modules" {
				c.take(path.Join(name, entry.Name()))
			}
		}
		return err
	}
	place := path.Join(c.Own.Folder, name)
	file := c.fileAt(place)
	if c.Files[place] != "" {
		return errors.New("a file of Lull's has that name")
	} else if slices.ContainsFunc(c.files, func(other link.AgentFile) bool { return other.Name == file.Name }) {
		return nil
	}
	data, err := readSmall(real, info, maxCarriedBytes-c.bytes)
	if err != nil {
		return err
	}
	if file.Text, err = c.Own.scrubbed(name, data); err != nil {
		return err
	}
	file.Carried, file.Executable = true, info.Mode()&0o100 != 0
	c.files, c.bytes = append(c.files, file), c.bytes+len(data)
	return nil
}
