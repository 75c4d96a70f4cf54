package dockerfile

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"lull/api"
	"lull/internal/engine"
	"lull/internal/store"
	. "lull/internal/testkit"
)

// planned plans text over two images: lab, and app, which has a configuration.
func planned(text string, opts Options) (plans []*plan, fetched []string, err error) {
	f, err := Parse(text)
	if err != nil {
		return nil, nil, err
	}
	plans, err = planTarget(context.Background(), f, opts, func(name string) (store.Image, error) {
		switch fetched = append(fetched, name); name {
		case "lab":
			return store.Image{Layers: []string{"a"}}, nil
		case "app":
			return store.Image{Layers: []string{"b"}, Config: api.ImageConfig{Env: []string{"PATH=/app", "A=base"}, Workdir: "/srv", Cmd: []string{"serve"}}}, nil
		}
		return store.Image{}, api.Errorf(api.CodeNotFound, "there is no image %q", name).WithHint("lull image ls")
	})
	return plans, fetched, err
}

func target(t *testing.T, text string, opts Options) *plan {
	t.Helper()
	plans, _, err := planned(text, opts)
	OK(t, err)
	return plans[len(plans)-1]
}

var configCases = map[string]string{
	"FROM lab\nENV PATH=/x:$PATH":                                                                              `["PATH=/x:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"] "" "" [] []`,
	"FROM app\nENV A=1 B=$A\nenv C  two \"$A\"":                                                                `["PATH=/app" "A=1" "B=base" "C=two 1"] "" "/srv" [] ["serve"]`,
	"FROM app\nARG A=arg U=me\nUSER $U:$A\nWORKDIR ../x/":                                                      `["PATH=/app" "A=base"] "me:base" "/x" [] ["serve"]`,
	"FROM app\nENTRYPOINT [\"run\"]":                                                                           `["PATH=/app" "A=base"] "" "/srv" ["run"] []`,
	"FROM lab\nCMD [\"$a\"]\nENTRYPOINT b $c":                                                                  `[] "" "" ["/bin/sh" "-c" "b $c"] ["$a"]`,
	"FROM lab\nSHELL [\"bash\", \"-ec\"]\nCMD a\nENTRYPOINT []":                                                `[] "" "" [] ["bash" "-ec" "a"]`,
	"ARG G=1 H=2\nFROM lab\nARG H\nENV V=$G.$H.$GIVEN":                                                         `["V=.2."] "" "" [] []`,
	"FROM lab AS a\nARG GIVEN=no\nFROM A\nENV V=${GIVEN%s}":                                                    `["V=ye"] "" "" [] []`,
	"FROM lab\nARG X=1\nFROM scratch\nENV V=${X:-unset}":                                                       `["V=unset"] "" "" [] []`,
	"FROM --platform=$BUILDPLATFORM lab\nARG TARGETARCH\nUSER $TARGETARCH":                                     `[] "` + runtime.GOARCH + `" "" [] []`,
	"# escape=`\nFROM lab\nENV V=a\\b `\n W=c":                                                                 `["V=a\\b" "W=c"] "" "" [] []`,
	"FROM lab\nLABEL a=b\nEXPOSE 80\nVOLUME /v\nSTOPSIGNAL 9\nMAINTAINER me\nHEALTHCHECK --retries=1 CMD true": `[] "" "" [] []`,
}

func TestConfiguration(t *testing.T) {
	for text, want := range configCases {
		c := target(t, text, Options{Args: map[string]string{"GIVEN": "yes"}}).config
		Equal(t, fmt.Sprintf("%q %q %q %q %q", c.Env, c.User, c.Workdir, c.Entrypoint, c.Cmd), want)
	}
}

var commandCases = map[string]string{
	"RUN echo $A \\\n # a comment\n b":      `["/bin/sh" "-c" "echo $A  b"] ""`,
	`RUN ["echo", "$A"]`:                    `["echo" "$A"] ""`,
	"RUN <<-E\n\techo $A\n\tE":              `["/bin/sh" "-c" "echo $A\n"] ""`,
	"RUN cat <<A >x && cat <<B\n1\nA\n2\nB": `["/bin/sh" "-c" "cat <<A >x && cat <<B\n1\nA\n2\nB"] ""`,
	"RUN <<E python3\nprint()\nE":           `["/bin/sh" "-c" "<<E python3\nprint()\nE"] ""`,
	"RUN <<E\n#!/bin/cat\nx\nE":             `["` + scriptPath + `"] "#!/bin/cat\nx\n"`,
}

func TestCommands(t *testing.T) {
	for text, want := range commandCases {
		for _, text := range []string{"FROM lab\n" + text, "\uFEFFFROM lab\r\n" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n"} {
			r := target(t, text, Options{}).steps[0].action.(run)
			Equal(t, fmt.Sprintf("%q %q", r.Command.Argv, r.Script), want)
			Equal(t, r.Command.Workdir, "/")
		}
	}
}

func TestOnlyNeededStagesArePlanned(t *testing.T) {
	const text = `FROM lab AS base
FROM missing AS unused
ONBUILD RUN x
FROM base AS tool
FROM base
COPY --from=2 a b
COPY --from=app a b`
	plans, fetched, err := planned(text, Options{})
	OK(t, err)
	Equal(t, fmt.Sprint(len(plans), fetched), "5 [lab app]")
	plans, fetched, err = planned(text, Options{Target: "Tool"})
	OK(t, err)
	Equal(t, fmt.Sprint(len(plans), fetched), "3 [lab]")
	_, _, err = planned(text, Options{Target: "nothing"})
	Contains(t, err.Error(), `no stage named "nothing"`)
}

var refusalCases = map[string]string{
	"":                                         "line 1: file with no instructions",
	"ARG A":                                    "line 1: there is no FROM",
	"\nRUN x":                                  "line 2: RUN comes before the first FROM",
	"FROM lab x":                               "line 1: FROM takes",
	"FROM $NONE":                               "line 1: the image's name is empty",
	"FROM lab AS 1":                            "line 1: \"1\" cannot name a stage",
	"FROM lab AS a\nFROM lab as A":             "line 2: there is already a stage named a",
	"FROM --platform=linux/s390x lab":          "line 1: FROM --platform=linux/s390x is not supported",
	"FROM missing":                             "line 1 (FROM missing): there is no image",
	"FROM lab\nRUM x":                          `line 2: there is no instruction "RUM"`,
	"FROM lab\n\x00":                           "line 2: it holds a NUL byte",
	"FROM lab\nRUN":                            "line 2: RUN needs an argument",
	"FROM lab\nRUN <<E\nx":                     "line 2: unterminated heredoc",
	"FROM lab\nonbuild RUN x":                  "line 2: ONBUILD is not supported",
	"FROM lab\nSHELL bash":                     "line 2: SHELL takes an array",
	"FROM lab\nENV A":                          "line 2: ENV must have two arguments",
	"FROM lab\nENV =a":                         "line 2: \"\" is not the name of a variable",
	"FROM lab\nUSER ${U:?say who}":             "say who",
	"FROM lab\nRUN --network=host x":           "line 2: RUN --network is not supported",
	"FROM lab\nRUN --mount=type=secret x":      "line 2: RUN --mount=type=secret is not supported",
	"FROM lab\nRUN --mount=target=. x":         "line 2: RUN --mount=type=bind is not supported",
	"FROM lab\nRUN --mount=type=cache x":       "line 2: RUN --mount=type=cache needs a target",
	"FROM lab\nCOPY a":                         "line 2: COPY needs a source and a destination",
	"FROM lab\nCOPY a b":                       `line 2 (COPY a b): there is no "a" in the context`,
	"FROM lab\nCOPY a[ b":                      "line 2: \"a[\" is not a sound pattern",
	"FROM lab\nCOPY --parents a b":             "line 2: COPY --parents is not supported",
	"FROM lab\nCOPY --chown me a b":            "line 2: --chown needs a value",
	"FROM lab\nCOPY --chmod=99 a b":            "line 2: --chmod=99 is not a mode",
	"FROM lab\nCOPY a <<E\nE":                  "line 2: a heredoc cannot be the destination",
	"FROM lab AS a\nCOPY --from=a a b":         "line 2: --from=a is not an earlier stage",
	"FROM lab\nARG U=https://a.test\nADD $U /": "line 3: ADD of a URL is not supported",

	"FROM lab" + strings.Repeat("\nRUN x", engine.MaxLayers):                              "line 201: the image would have over 200 layers",
	"FROM lab\nENV A=x" + strings.Repeat("\nENV A=$A$A", 64):                              "its variables grow too large",
	"FROM lab\nENV A=" + strings.Repeat("x", 9000) + "\nENV A=${A//x/${A//x/${A//x/$A}}}": "line 3: its variables grow too large",
}

func TestRefusalsNameTheLine(t *testing.T) {
	for text, want := range refusalCases {
		_, _, err := planned(text, Options{})
		if err == nil || api.AsError(err).Hint == "" {
			t.Fatalf("%q: got %v, want an error with a hint", text, err)
		}
		Contains(t, err.Error(), want)
	}
}

// FuzzPlan holds that any text is planned or refused by line, and that Windows' line ends change nothing.
func FuzzPlan(f *testing.F) {
	for _, cases := range []map[string]string{configCases, refusalCases} {
		for text := range cases {
			// The long ones are slow on purpose.
			if len(text) < 200 {
				f.Add(text)
			}
		}
	}
	for text := range commandCases {
		f.Add("FROM lab\n" + text + "\nCOPY --chmod=u+x d/* l <<E ./\n$A\nE")
	}
	opts := Options{Context: contextOf(f, "d/a=1", "l->d")}
	outcome := func(t *testing.T, text string) (all []any) {
		plans, _, err := planned(text, opts)
		if err != nil {
			if e := api.AsError(err); e.Hint == "" || !strings.HasPrefix(e.Message, "Dockerfile line ") {
				t.Fatalf("%q: %#v", text, e)
			}
			return nil
		}
		for _, pl := range plans {
			all = append(all, pl.config)
			for _, s := range pl.steps {
				if r, ok := s.action.(run); ok && len(r.Command.Argv) == 0 {
					t.Fatalf("%q runs nothing", text)
				}
				all = append(all, s.line, s.action)
			}
		}
		return all
	}
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) > api.MaxDockerfileBytes/2 {
			return
		}
		if first := outcome(t, text); !strings.Contains(text, "\r") {
			Equal(t, hashOf(outcome(t, strings.ReplaceAll(text, "\n", "\r\n"))), hashOf(first))
		}
	})
}
