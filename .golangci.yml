version: "2"

run:
  relative-path-mode: cfg

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    # One statement to a line: no call hides in the header of an if or a switch.
    gocritic:
      disable-all: true
      enabled-checks: [initClause]
    # The import table of docs/design.md. Imports point down it only; tests are exempt.
    depguard:
      rules:
        leaves:
          list-mode: strict
          files: ["${config-path}/internal/errcode/*.go", "${config-path}/internal/limits/*.go", "${config-path}/internal/settings/*.go", "${config-path}/internal/envelope/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
        group:
          list-mode: strict
          files: ["${config-path}/internal/group/*.go", "!$test"]
          allow:
            - $gostd
        vfs:
          list-mode: strict
          files: ["${config-path}/internal/vfs/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/gofrs/flock
            - golang.org/x/sys
        simfs:
          list-mode: strict
          files: ["${config-path}/internal/vfs/simfs/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/vfs$
        record:
          list-mode: strict
          files: ["${config-path}/internal/record/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
        wire:
          list-mode: strict
          files: ["${config-path}/internal/wire/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/record$
        commitlog:
          list-mode: strict
          files: ["${config-path}/internal/commitlog/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/klauspost/compress/zstd$
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/vfs$
        datadir:
          list-mode: strict
          files: ["${config-path}/internal/datadir/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/vfs$
        ledger:
          list-mode: strict
          files: ["${config-path}/internal/ledger/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/record$
        dispatch:
          list-mode: strict
          files: ["${config-path}/internal/dispatch/*.go", "!$test"]
          allow:
            - $gostd
        queuelog:
          list-mode: strict
          files: ["${config-path}/internal/queuelog/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/dispatch$
            - github.com/weirmq/weir/internal/record$
        schedule:
          list-mode: strict
          files: ["${config-path}/internal/schedule/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/record$
        broker:
          list-mode: strict
          files: ["${config-path}/internal/broker/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/dispatch$
            - github.com/weirmq/weir/internal/queuelog$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/group$
            - github.com/weirmq/weir/internal/ledger$
            - github.com/weirmq/weir/internal/schedule$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/vfs$
        access:
          list-mode: strict
          files: ["${config-path}/internal/access/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/vfs$
            - github.com/gofrs/flock
            - golang.org/x/text
            - golang.org/x/sys
        listener:
          list-mode: strict
          files: ["${config-path}/internal/listener/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/roster$
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/access$
            - github.com/weirmq/weir/internal/broker$
            - golang.org/x/sync
        server:
          list-mode: strict
          files: ["${config-path}/internal/server/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/roster$
            - github.com/weirmq/weir/internal/dispatch$
            - github.com/weirmq/weir/internal/access$
            - github.com/weirmq/weir/internal/broker$
            - github.com/weirmq/weir/internal/ledger$
            - github.com/weirmq/weir/internal/listener$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/wire$
        kafka:
          list-mode: strict
          files: ["${config-path}/internal/kafka/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/roster$
            - github.com/weirmq/weir/internal/access$
            - github.com/weirmq/weir/internal/broker$
            - github.com/weirmq/weir/internal/ledger$
            - github.com/weirmq/weir/internal/listener$
            - github.com/weirmq/weir/internal/record$
            - github.com/twmb/franz-go/pkg/kmsg
            - github.com/klauspost/compress
            - github.com/pierrec/lz4
        offline:
          list-mode: strict
          files: ["${config-path}/internal/offline/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/cluster/format$
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/dispatch$
            - github.com/weirmq/weir/internal/queuelog$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/ledger$
            - github.com/weirmq/weir/internal/schedule$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/vfs$
        backup:
          list-mode: strict
          files: ["${config-path}/internal/backup/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/dispatch$
            - github.com/weirmq/weir/internal/queuelog$
            - github.com/weirmq/weir/internal/broker$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/ledger$
            - github.com/weirmq/weir/internal/schedule$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/vfs$
        metrics:
          list-mode: strict
          files: ["${config-path}/internal/metrics/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/roster$
            - github.com/weirmq/weir/internal/broker$
            - github.com/prometheus
        client:
          list-mode: strict
          files: ["${config-path}/internal/client/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/wire$
        weir:
          list-mode: strict
          files: ["${config-path}/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/client$
            - github.com/weirmq/weir/internal/wire$
        units:
          list-mode: strict
          files: ["${config-path}/internal/units/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/dustin/go-humanize
        recordtext:
          list-mode: strict
          files: ["${config-path}/internal/recordtext/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir$
            - github.com/weirmq/weir/internal/units$
            - github.com/go-json-experiment/json
            - golang.org/x/text
        httpapi:
          list-mode: strict
          files: ["${config-path}/internal/httpapi/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir$
            - github.com/weirmq/weir/internal/access$
            - github.com/weirmq/weir/internal/broker$
            - github.com/weirmq/weir/internal/dispatch$
            - github.com/weirmq/weir/internal/listener$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/recordtext$
            - github.com/weirmq/weir/internal/units$
            - github.com/klauspost/compress
        roster:
          list-mode: strict
          files: ["${config-path}/internal/roster/*.go", "!$test"]
          allow:
            - $gostd
        format:
          list-mode: strict
          files: ["${config-path}/internal/cluster/format/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/record$
        node:
          list-mode: strict
          files: ["${config-path}/internal/cluster/node/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/cluster/format$
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/broker$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/roster$
            - github.com/weirmq/weir/internal/vfs$
            - go.etcd.io/raft/v3
            - google.golang.org/protobuf/proto$
        cluster:
          list-mode: strict
          files: ["${config-path}/internal/cluster/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/cluster/format$
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/cluster/node$
            - github.com/weirmq/weir/internal/broker$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/listener$
            - github.com/weirmq/weir/internal/offline$
            - github.com/weirmq/weir/internal/roster$
            - github.com/weirmq/weir/internal/vfs$
            - go.etcd.io/raft/v3
            - google.golang.org/protobuf/proto$
        embedded:
          list-mode: strict
          files: ["${config-path}/embedded/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/cluster$
            - github.com/weirmq/weir/internal/cluster/node$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/roster$
            - github.com/weirmq/weir/internal/vfs$
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/envelope$
            - github.com/weirmq/weir/internal/access$
            - github.com/weirmq/weir/internal/backup$
            - github.com/weirmq/weir/internal/broker$
            - github.com/weirmq/weir/internal/buildinfo$
            - github.com/weirmq/weir/internal/httpapi$
            - github.com/weirmq/weir/internal/kafka$
            - github.com/weirmq/weir/internal/listener$
            - github.com/weirmq/weir/internal/metrics$
            - github.com/weirmq/weir/internal/server$
        forward:
          list-mode: strict
          files: ["${config-path}/internal/forward/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/client$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/wire$
            - github.com/twmb/franz-go
        load:
          list-mode: strict
          files: ["${config-path}/internal/load/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir$
            - github.com/HdrHistogram
            - golang.org/x/sync
        weir-main:
          list-mode: strict
          files: ["${config-path}/cmd/weir/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/cli$
        crash-checkers:
          list-mode: strict
          files: ["${config-path}/internal/crash/check/*.go", "${config-path}/internal/crash/jobcheck/*.go", "${config-path}/internal/crash/forwardcheck/*.go"]
          allow:
            - $gostd
        cluster-checker:
          list-mode: strict
          files: ["${config-path}/internal/crash/clustercheck/*.go"]
          allow:
            - $gostd
            - github.com/anishathalye/porcupine$
        cluster-simulation:
          list-mode: strict
          files: ["${config-path}/internal/crash/clustersim/*.go", "!$test"]
          allow:
            - $gostd
            - go.etcd.io/raft/v3/raftpb$
            - google.golang.org/protobuf/proto$
            - github.com/weirmq/weir/internal/errcode$
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/vfs/simfs$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/datadir$
            - github.com/weirmq/weir/internal/ledger$
            - github.com/weirmq/weir/internal/roster$
            - github.com/weirmq/weir/internal/broker$
            - github.com/weirmq/weir/internal/cluster/format$
            - github.com/weirmq/weir/internal/cluster/node$
            - github.com/weirmq/weir/internal/crash/clustercheck$
        crash-explain:
          list-mode: strict
          files: ["${config-path}/internal/crash/explain/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/limits$
            - github.com/weirmq/weir/internal/settings$
            - github.com/weirmq/weir/internal/broker$
            - github.com/weirmq/weir/internal/commitlog$
            - github.com/weirmq/weir/internal/record$
            - github.com/weirmq/weir/internal/vfs$
            - github.com/weirmq/weir/internal/vfs/simfs$
        crash-main:
          list-mode: strict
          files: ["${config-path}/cmd/weir-crash/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir/internal/crash$
        examples:
          list-mode: strict
          files: ["${config-path}/examples/**", "!$test"]
          allow:
            - $gostd
            - github.com/weirmq/weir$
            - github.com/weirmq/weir/embedded$
            - github.com/gofrs/flock
        cli:
          list-mode: lax
          files: ["${config-path}/internal/cli/**", "!$test"]
          deny:
            - pkg: github.com/weirmq/weir/internal/crash
              desc: no fault injection in the product
            - pkg: github.com/weirmq/weir/internal/vfs/simfs
              desc: no fault injection in the product
            - pkg: github.com/weirmq/weir/test
              desc: no test helper in the product

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
