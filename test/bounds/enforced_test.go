package bounds

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root, limitsDir = "../..", "internal/limits"

// enforcedBy names, for each bound in internal/limits, the tests that fail without it, as
// DIRECTORY.TEST. TestEachBoundsTestsFailWithoutIt checks that each of them does.
var enforcedBy = map[string][]string{
	"RecordCeiling": {"test/bounds.TestRecordBytesCannotBeRaisedPastItsCeiling"},
	"FrameSlack":    {"test/bounds.TestALargeFrameIsRefusedByItsHeader"},
	"FrameCeiling":  {"test/bounds.TestNoBatchIsLargerThanTheCeiling"},
	"SmallFrame":    {"test/bounds.TestALargeHelloIsRefusedByItsHeader"},
	"OwnBytes":      {"internal/listener.TestASmallRequestNeedsNoBudget"},
	"Headers":       {"test/bounds.TestARecordHasOnlySoManyHeaders"},
	"NameBytes":     {"test/bounds.TestNamesHaveOnlySoManyBytes"},
	"ListLength":    {"test/bounds.TestAListHasOnlySoManyEntries"},
	"InFlight":      {"internal/server.TestOnlySoManyRequestsAreInFlight"},
	"Window":        {"internal/commitlog.TestOnlyAProducersLastBatchesAreRemembered", "test/client.TestCallsShareBatchesAndFiveAreInFlight"},
	"Producers":     {"internal/commitlog.TestProducerTableIsBounded"},
	"AllProducers":  {"internal/commitlog.TestProducersOfAllLogsAreBounded"},
	"FetchBytes":    {"test/bounds.TestAFetchGetsOnlySoManyBytes"},
	"UnsentBytes":   {"internal/listener.TestKernelHoldsLittleForAClientThatDoesNotRead"},
	"OpenSegments":  {"internal/commitlog.TestSegmentDescriptorsAreBounded"},
	"TailBytes":     {"internal/commitlog.TestBusyLogsShareTheMemoryForTails"},
	"Syncs":         {"internal/crash/sim.TestBusyPartitionsStayWithinTheBounds"},

	"PendingGroups":    {"internal/broker.TestMaxPendingBoundsAGroupAndTheBroker"},
	"ErrorBytes":       {"internal/broker.TestAFailuresTextIsCutOff"},
	"RecordCacheBytes": {"internal/broker.TestTheRecordCacheIsBounded"},
	"DeliveryBytes":    {"internal/broker.TestADeliveryHasOnlySoManyBytes"},
	"LeaseBatch":       {"test/bounds.TestAWorkerAsksForOnlySoMuch", "internal/httpapi.TestBadLeaseRequests"},
	"WorkerSlots":      {"test/bounds.TestAWorkerAsksForOnlySoMuch"},

	"HTTPBody":    {"test/bounds.TestALargeHTTPBodyIsRefusedByItsHeader"},
	"HTTPRecords": {"test/bounds.TestAnHTTPRequestHasOnlySoManyRecords"},
	"HTTPIdle":    {"internal/listener.TestAnIdleHTTPConnectionIsClosed"},

	"Scrapes":            {"internal/metrics.TestOnlySoManyScrapesRunAtOnce"},
	"ScrapeEntries":      {"internal/metrics.TestAScrapeKeepsOnlySoManyViews"},
	"MetricsConnections": {"test/operations.TestMetricsAddressBoundsItsConnections"},

	"FetchWait":      {"internal/server.TestALongWaitIsCutShort", "internal/httpapi.TestALongWaitIsCutShort"},
	"MinSession":     {"test/bounds.TestAMembersTimeoutsHaveARange"},
	"MaxSession":     {"test/bounds.TestAMembersTimeoutsHaveARange"},
	"DefaultSession": {"internal/broker.TestAMemberThatNamesNoSessionHasTheDefault"},
	"DefaultRelease": {"internal/broker.TestAMemberThatNamesNoTimeToReleaseHasTheDefault"},
	"MaxLease":       {"internal/httpapi.TestBadLeaseRequests"},
	"MaxDelay":       {"internal/broker.TestABadScheduleStoresNothing"},

	"RecordBytes":    {"test/operations.TestLimitsAreNamedInTheirErrors"},
	"Partitions":     {"test/operations.TestLimitsAreNamedInTheirErrors"},
	"Groups":         {"test/operations.TestLimitsAreNamedInTheirErrors"},
	"Connections":    {"test/operations.TestLimitsAreNamedInTheirErrors", "internal/httpapi.TestMaxConnections"},
	"Pending":        {"internal/broker.TestMaxPendingBoundsAGroupAndTheBroker"},
	"Scheduled":      {"internal/broker.TestABadScheduleStoresNothing"},
	"ScheduledBytes": {"internal/broker.TestABadScheduleStoresNothing"},
	"BufferBytes":    {"internal/server.TestRequestsWaitAtMaxBufferBytes"},
	"UnsyncedBytes":  {"internal/broker.TestProducersWaitForTooManyUnsyncedBytes"},
	"JournalBytes":   {"internal/crash/sim.TestJournalNeverHasMoreThanTwoFiles"},
	"SnapshotBytes":  {"internal/broker.TestSnapshotsKeepTheOffsetsSmall"},
	"ReserveBytes":   {"internal/broker.TestTheReserveTakesCommitsOnAFullDisk"},
	"MinFree":        {"internal/broker.TestProducersLeaveMinFree"},
	"HelloTimeout":   {"test/operations.TestTricklesAreCutOff"},
	"FrameTimeout":   {"test/operations.TestTricklesAreCutOff"},

	"FrameBytes":    {"test/bounds.TestALargeFrameIsRefusedByItsHeader"},
	"HTTPBodyBytes": {"test/bounds.TestALargeHTTPBodyIsRefusedByItsHeader"},
	"Subscriptions": {"internal/broker.TestMembersNameOnlySoManyTopicsBetweenThem"},
}

// A source is one Go file.
type source struct {
	*ast.File
	path, text string
}

// sources reads the tests, or else the other files, in one directory.
func sources(t *testing.T, dir string, tests bool) (found []source) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(root, dir, "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") != tests {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, text, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		found = append(found, source{file, path, string(text)})
	}
	return found
}

// How a bound is declared.
type declaredAs int

const (
	aValue    declaredAs = iota // a constant or a variable
	aField                      // of Limits
	aFunction                   // which works it out from others
)

// declaredBounds is all that package limits exports, but for Limits itself and its defaults.
func declaredBounds(t *testing.T) map[string]declaredAs {
	declared := map[string]declaredAs{}
	add := func(as declaredAs, names ...*ast.Ident) {
		for _, name := range names {
			if name.IsExported() && name.Name != "WithDefaults" {
				declared[name.Name] = as
			}
		}
	}
	for _, file := range sources(t, limitsDir, false) {
		ast.Inspect(file.File, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.ValueSpec:
				add(aValue, n.Names...)
			case *ast.Field:
				add(aField, n.Names...)
			case *ast.FuncDecl:
				add(aFunction, n.Name)
				return false
			}
			return true
		})
	}
	return declared
}

func TestEveryBoundHasATest(t *testing.T) {
	declared := declaredBounds(t)
	for name := range declared {
		if len(enforcedBy[name]) == 0 {
			t.Errorf("limits.%s needs a test that fails if it is not enforced, and a line in enforcedBy", name)
		}
	}
	testsIn := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(enforcedBy)) {
		if _, ok := declared[name]; !ok {
			t.Errorf("enforcedBy has %s, and package limits does not", name)
		}
		for _, test := range enforcedBy[name] {
			dir, function, _ := strings.Cut(test, ".")
			if testsIn[dir] == "" {
				for _, file := range sources(t, dir, true) {
					testsIn[dir] += file.text
				}
			}
			if !strings.Contains(testsIn[dir], "\nfunc "+function+"(t *testing.T)") {
				t.Errorf("%s is enforced by %s, which does not exist", name, test)
			}
		}
	}
}
