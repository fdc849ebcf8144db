package netns

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
)

// networks counts the networks made. Each takes the next of the subnets 10.x.y.0/24,
// so that no packet of one run reaches the next.
var networks atomic.Uint32

// A Network is a router and its hosts. Drop and Close must not be called concurrently.
type Network struct {
	number  uint16
	router  namespace
	hosts   []namespace
	dropped []Path
}

// New makes a network with up to 60 hosts, and connects this process to it.
func New(hosts int) (*Network, error) {
	if err := checkOwn(); err != nil {
		return nil, err
	}
	router, err := newNamespace()
	if err != nil {
		return nil, err
	}
	n := &Network{number: uint16(networks.Add(1)), router: router}
	if err := n.build(hosts); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Network) build(hosts int) error {
	for range hosts {
		host, err := newNamespace()
		if err != nil {
			return err
		}
		n.hosts = append(n.hosts, host)
	}
	if err := n.router.inside(becomeRouter); err != nil {
		return err
	}
	device := fmt.Sprintf("net%d", n.number)
	cable := fmt.Sprintf("link add %s type veth peer name %s netns %s", device, port(Clients), passedFile(0))
	if err := ip(append([]string{cable}, n.plugIn(Clients, device)...), n.router); err != nil {
		return err
	}
	commands := raise(port(Clients), n.gateway(Clients))
	for host := range n.hosts {
		commands = append(commands, fmt.Sprintf("link add %s type veth peer name eth0 netns %s", port(host), passedFile(host)))
		commands = append(commands, raise(port(host), n.gateway(host))...)
	}
	if err := n.router.ip(commands, n.hosts...); err != nil {
		return err
	}
	for host, ns := range n.hosts {
		if err := ns.ip(append(n.plugIn(host, "eth0"), "link set lo up")); err != nil {
			return err
		}
	}
	return nil
}

// becomeRouter changes the settings of its thread's namespace only. A filter on the
// reverse path would drop both directions where one is asked for.
func becomeRouter() error {
	set := func(name, value string) error { return os.WriteFile("/proc/sys/net/ipv4/"+name, []byte(value), 0) }
	return errors.Join(set("ip_forward", "1"), set("conf/all/rp_filter", "0"), set("conf/default/rp_filter", "0"))
}

// port names the router's end of a host's cable.
func port(host int) string { return fmt.Sprintf("port%d", host-Clients) }

func raise(device, addr string) []string {
	return []string{fmt.Sprintf("address add %s/30 dev %s", addr, device), fmt.Sprintf("link set %s up", device)}
}

func (n *Network) plugIn(host int, device string) []string {
	return append(raise(device, n.Addr(host)), fmt.Sprintf("route add %s/24 via %s", n.address(0), n.gateway(host)))
}

func (n *Network) address(last int) string {
	return fmt.Sprintf("10.%d.%d.%d", n.number>>8, n.number&0xff, last)
}

// Each cable is a subnet of four addresses.
func (n *Network) gateway(host int) string { return n.address(4*(host-Clients) + 1) }

// Addr is a host's IP address.
func (n *Network) Addr(host int) string { return n.address(4*(host-Clients) + 2) }

// On calls f on a host. The sockets that f opens and the processes that it starts stay there.
// The goroutines that it starts do not.
func (n *Network) On(host int, f func() error) error { return n.hosts[host].inside(f) }

// Drop has the router discard the packets on those paths, and pass all others.
func (n *Network) Drop(paths ...Path) error {
	var commands []string
	change := func(verb string, these, except []Path) {
		for i, p := range these {
			if !slices.Contains(except, p) && !slices.Contains(these[:i], p) {
				commands = append(commands, fmt.Sprintf("rule %s priority 1 from %s to %s blackhole", verb, n.Addr(p.From), n.Addr(p.To)))
			}
		}
	}
	change("add", paths, n.dropped)
	change("delete", n.dropped, paths)
	if len(commands) == 0 {
		return nil
	}
	n.dropped = slices.Clone(paths)
	return n.router.ip(commands)
}

// Close lets the namespaces go. The cables go with the router.
func (n *Network) Close() error {
	errs := []error{n.router.close()}
	for _, host := range n.hosts {
		errs = append(errs, host.close())
	}
	return errors.Join(errs...)
}
