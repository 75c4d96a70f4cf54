package registries

import (
	"archive/tar"
	"bufio"
	"io"
	"path"
	"strings"
)

// defaultsFile, in a built-in image, has a line of "npm URL" or "pip URL" for each place
// that those programs go by default.
const defaultsFile = "/usr/share/lull/registries"

// ImagePaths are the files and folders of a built-in image that WatchImage reads.
var ImagePaths = []string{aptSourcesFile, aptSourcesFolder, defaultsFile}

// DefaultsHook is an mmdebstrap hook that writes defaultsFile. People install npm and pip in
// a sandbox whose host has neither, so it reads the distribution's packages of them, and
// installs nothing. If it cannot, the image is still made.
const DefaultsHook = `mkdir -p "$1/usr/share/lull" "$1/tmp/lull" && cd "$1/tmp/lull" &&
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get download -qq npm python3-pip
for package in *.deb; do
	dpkg-deb --fsys-tarfile "$package" | tar -xO --wildcards '*/definitions.js' '*/pip/_internal/models/index.py' 2>/dev/null
done | sed -nE "
	/'registry', [{]/ { n; s/.*default: '([^']*)'.*/npm \1/p }
	s/^PyPI = PackageIndex.\"([^\"]*)\", file_storage_domain=\"([^\"]*)\".*/pip \1\npip https:\/\/\2/p
" > "$1` + defaultsFile + `"
cd / && rm -rf "$1/tmp/lull"`

// readImage reads as far as the tar is sound.
func readImage(r io.Reader) (a Answer) {
	files := tar.NewReader(bufio.NewReaderSize(r, 256<<10))
	read := func() string {
		text, _ := io.ReadAll(io.LimitReader(files, maxOutput))
		return string(text)
	}
	for {
		header, err := files.Next()
		if err != nil {
			return a
		}
		switch name := path.Join("/", header.Name); {
		case name == aptSourcesFile || path.Dir(name)+"/" == aptSourcesFolder && (path.Ext(name) == ".list" || path.Ext(name) == ".sources"):
			a.addArchivesIn(read())
		case name == defaultsFile:
			for line := range strings.Lines(read()) {
				if program, url, _ := strings.Cut(line, " "); program == npm.name {
					a.addURL(url, auditPaths...)
				} else {
					a.addURL(url)
				}
			}
		}
	}
}
