version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - copyloopvar
    - errorlint
    - exhaustive
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - revive
    - thelper
    - unconvert
    - unparam
  settings:
    errcheck:
      check-type-assertions: true
    exhaustive:
      default-signifies-exhaustive: true
  exclusions:
    rules:
      # A deferred close of something that was only read, or of a fallback after an explicit one.
      - linters: [errcheck]
        source: 'defer [\w.]+\.(Close|RemoveAll)\('

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [leakmon]
