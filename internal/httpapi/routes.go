package httpapi

import (
	"net/http"
	"strings"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
)

// connectionLabel counts the errors of requests that reach no route.
const connectionLabel = "http_connection"

// A route is one kind of request.
type route struct {
	method, path string       // the path has one {name}
	label        string       // in the count of errors
	right        access.Right // the handler checks it again, for the topic
	parameters   []string
	hasBody      bool
	handle       func(*call) error
}

var routes = []route{
	{
		method: http.MethodPost, path: "/v1/topics/{topic}/records", label: "http_produce", right: access.Produce,
		parameters: []string{"format", "key", "partition", "header", "delay", "at"}, hasBody: true, handle: (*call).publish,
	},
	{
		method: http.MethodGet, path: "/v1/topics/{topic}/records", label: "http_fetch", right: access.Consume,
		parameters: []string{"partition", "offset", "limit", "wait"}, handle: (*call).read,
	},
	{
		method: http.MethodPost, path: "/v1/groups/{group}/leases", label: "http_lease", right: access.Consume,
		parameters: []string{"topic", "limit", "duration", "wait"}, handle: (*call).lease,
	},
	{
		method: http.MethodPost, path: "/v1/leases/{lease}/ack", label: "http_ack", right: access.Consume,
		handle: (*call).acknowledgeLease,
	},
	{
		method: http.MethodPost, path: "/v1/leases/{lease}/fail", label: "http_fail", right: access.Consume,
		parameters: []string{"retry_after", "permanent"}, hasBody: true, handle: (*call).failLease,
	},
	{
		method: http.MethodPost, path: "/v1/leases/{lease}/extend", label: "http_extend", right: access.Consume,
		parameters: []string{"duration"}, handle: (*call).extendLease,
	},
}

// Routes lists each route's method and path, for the tests that must cover them all.
func Routes() (list []string) {
	for _, r := range routes {
		list = append(list, r.method+" "+r.path)
	}
	return list
}

// match returns the name in a decoded path. http.ServeMux would not do: a group's
// name may be "/" or "a//b", and every error must be JSON, never a redirect.
func (r *route) match(path string) (name string, ok bool) {
	prefix, rest, _ := strings.Cut(r.path, "{")
	_, suffix, _ := strings.Cut(rest, "}")
	if name, ok = strings.CutPrefix(path, prefix); !ok {
		return "", false
	}
	return strings.CutSuffix(name, suffix)
}

// findRoute also sets the call's name.
func (c *call) findRoute() (*route, error) {
	var methods []string
	for i := range routes {
		route := &routes[i]
		name, ok := route.match(c.r.URL.Path)
		if !ok {
			continue
		}
		if route.method == c.r.Method {
			c.name = name
			return route, nil
		}
		methods = append(methods, route.method)
	}
	if len(methods) == 0 {
		return nil, withStatus(http.StatusNotFound, errcode.New(errcode.Unsupported,
			"there is no route %.200q: use /v1/topics/TOPIC/records, /v1/groups/GROUP/leases, or /v1/leases/LEASE/ack, fail or extend", c.r.URL.Path))
	}
	c.w.Header().Set("Allow", strings.Join(methods, ", "))
	return nil, withStatus(http.StatusMethodNotAllowed,
		errcode.New(errcode.Unsupported, "this route takes %s, not %.20q", strings.Join(methods, " or "), c.r.Method))
}
