package system

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// roots lists the processes that Start started and that still run.
func (p *Process) roots() (pids []int) {
	for i, pid := range p.pids {
		if p.running(i) {
			pids = append(pids, pid)
		}
	}
	for _, node := range p.Nodes {
		pids = append(pids, node.roots()...)
	}
	return pids
}

// family lists the roots and their descendants.
func (p *Process) family() []int {
	pids := p.roots()
	children := map[int][]int{}
	all, _ := procfs.AllProcs() // without /proc the roots have to do
	for _, proc := range all {
		if stat, err := proc.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], proc.PID)
		}
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

func (p *Process) procs() []procfs.Proc {
	var procs []procfs.Proc
	for _, pid := range p.family() {
		if proc, err := procfs.NewProc(pid); err == nil {
			procs = append(procs, proc)
		}
	}
	return procs
}

// Memory is the server's resident bytes, now and at their peak.
func (p *Process) Memory() (now, peak uint64) {
	for _, proc := range p.procs() {
		if status, err := proc.NewStatus(); err == nil {
			now, peak = now+status.VmRSS, peak+status.VmHWM
		}
	}
	return now, peak
}

// CPUTime is the processor time that the server has used, to the kernel's tick of 10 ms.
func (p *Process) CPUTime() (total time.Duration, _ error) {
	procs := p.procs()
	if len(procs) == 0 {
		return 0, ErrExited
	}
	for _, proc := range procs {
		stat, err := proc.Stat()
		if err != nil {
			return 0, err
		}
		total += time.Duration(stat.CPUTime() * float64(time.Second))
	}
	return total, nil
}

// Settle waits, for at most a second for each node, until the server has stopped using the
// processor, so that its clearing up is not charged to the next system.
func (p *Process) Settle() {
	procs := p.procs()
	ticks := func() (sum uint) {
		for _, proc := range procs {
			if stat, err := proc.Stat(); err == nil {
				sum += stat.UTime + stat.STime
			}
		}
		return sum
	}
	for range 25 * max(1, len(p.Nodes)) {
		before := ticks()
		time.Sleep(40 * time.Millisecond)
		if ticks() <= before+1 {
			return
		}
	}
}

func (p *Process) checkLoopback() error {
	var sockets []string
	for _, proc := range p.procs() {
		targets, _ := proc.FileDescriptorTargets() // it may have just gone
		sockets = append(sockets, targets...)
	}
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	v4, err := fs.NetTCP() //nolint:staticcheck // deprecated for being slow with many sockets
	if err != nil {
		return err
	}
	v6, _ := fs.NetTCP6() //nolint:staticcheck // likewise; and a kernel may lack IPv6
	for _, s := range append(v4, v6...) {
		if s.St == unix.BPF_TCP_LISTEN && !s.LocalAddr.IsLoopback() && slices.Contains(sockets, fmt.Sprintf("socket:[%d]", s.Inode)) {
			return fmt.Errorf("it listens on %s, port %d, which is not loopback", s.LocalAddr, s.LocalPort)
		}
	}
	return nil
}

// Traffic is the kernel's count of the TCP payload on this program's open connections to the server.
func (p *Process) Traffic() (sent, received uint64, err error) {
	self, err := procfs.Self()
	if err != nil {
		return 0, 0, err
	}
	fds, err := self.FileDescriptors()
	if err != nil {
		return 0, 0, err
	}
	for _, fd := range fds {
		peer, _ := unix.Getpeername(int(fd)) // most are not sockets
		if v4, ok := peer.(*unix.SockaddrInet4); !ok || "127.0.0.1:"+strconv.Itoa(v4.Port) != p.Addr {
			continue
		}
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return 0, 0, err
		}
		sent, received = sent+info.Bytes_sent-info.Bytes_retrans, received+info.Bytes_received
	}
	return sent, received, nil
}
