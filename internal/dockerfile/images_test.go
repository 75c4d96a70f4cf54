package dockerfile

import (
	"strings"
	"testing"

	. "lull/internal/testkit"
)

func TestImagesLeavesOutOnlyEarlierStages(t *testing.T) {
	f := Must(Parse(`ARG TAG=3.12
FROM later AS first
FROM python:$TAG AS later
COPY --from=first a b
COPY --from=0 a b
from scratch
copy \
  --from=example.com/tools a b
FROM LATER
ARG OTHER=x
COPY --from=$OTHER a b
`))
	Equal(t, strings.Join(Must(f.Images()), " "), "$OTHER example.com/tools later python:3.12")
}
