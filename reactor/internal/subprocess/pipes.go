package subprocess

import (
	"os"
	"os/exec"
)

// Wiring says which pipes to make.
type Wiring struct{ Stdin, Stdout, Stderr, Channel bool }

// Pipes is the parent's ends. Those that were not asked for are nil.
type Pipes struct {
	Stdin, ToChild            *os.File
	Stdout, Stderr, FromChild *Output

	inputs    []*os.File
	outputs   []*Output
	childEnds []*os.File
}

func (p *Pipes) connect(cmd *exec.Cmd, wiring Wiring) (err error) {
	if wiring.Stdin {
		p.Stdin, cmd.Stdin, err = p.input()
	}
	if wiring.Stdout && err == nil {
		p.Stdout, cmd.Stdout, err = p.output()
	}
	if wiring.Stderr && err == nil {
		p.Stderr, cmd.Stderr, err = p.output()
	}
	if wiring.Channel && err == nil {
		err = p.connectChannel(cmd)
	}
	return err
}

func (p *Pipes) input() (ours, childs *os.File, err error) {
	if childs, ours, err = os.Pipe(); err == nil {
		p.inputs, p.childEnds = append(p.inputs, ours), append(p.childEnds, childs)
	}
	return ours, childs, err
}

func (p *Pipes) output() (*Output, *os.File, error) {
	file, childs, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	ours := &Output{file: file, closed: make(chan struct{})}
	p.outputs, p.childEnds = append(p.outputs, ours), append(p.childEnds, childs)
	return ours, childs, nil
}

func (p *Pipes) closeChildEnds() {
	for _, end := range p.childEnds {
		end.Close()
	}
}

func (p *Pipes) release() {
	for _, input := range p.inputs {
		input.Close()
	}
	for _, output := range p.outputs {
		output.seal()
	}
}
