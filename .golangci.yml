version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, unconvert]
  settings:
    staticcheck:
      dot-import-whitelist: [lull/internal/testkit]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [lull]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
