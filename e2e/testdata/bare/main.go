// Command bare is the one program of an image that has nothing else.
package main

import (
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

func main() {
	var err error
	switch os.Args[1] {
	case "facts":
		dir, _ := os.Getwd()
		fmt.Println(os.Getuid(), os.Getgid(), dir, os.Getenv("GREETING"), os.Args[2:])
	case "write":
		err = os.WriteFile(os.Args[2], []byte(os.Args[3]), 0o644)
	case "wait":
		time.Sleep(time.Hour)
	case "tree":
		err = printTree(os.Args[2])
	default:
		os.Exit(3)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// printTree prints all that a layer can say of each file.
func printTree(root string) error {
	firstNames := map[uint64]string{}
	return filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		st := info.Sys().(*syscall.Stat_t)
		line := fmt.Sprintf("%s %o %d:%d", path, st.Mode, st.Uid, st.Gid)
		if target, err := os.Readlink(path); err == nil {
			fmt.Println(line, "->", target)
			return nil
		} else if first := firstNames[st.Ino]; first != "" {
			fmt.Println(line, "=", first)
			return nil
		} else if info.Mode().IsRegular() {
			text, _ := os.ReadFile(path)
			firstNames[st.Ino], line = path, fmt.Sprintf("%s %q @%d", line, text, info.ModTime().Unix())
		}
		names, value := make([]byte, 1024), make([]byte, 1024)
		n, _ := syscall.Listxattr(path, names)
		for _, name := range strings.FieldsFunc(string(names[:max(n, 0)]), func(r rune) bool { return r == 0 }) {
			n, _ := syscall.Getxattr(path, name, value)
			line += fmt.Sprintf(" %s=%x", name, value[:max(n, 0)])
		}
		fmt.Println(line)
		return nil
	})
}
