// Package doctor watches a service through its admin endpoint, and says why it is slow.
//
// [Examine] takes a few snapshots a second. The diagnosis is a pure function of them:
// they are cut into what each process, loop and route did during the watch, and each
// rule reads those. A rule runs after the rules whose faults could be its cause, and
// leaves out what they explain. docs/diagnosis.md lists the thresholds.
package doctor
