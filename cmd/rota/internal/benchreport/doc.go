// Package benchreport presents and judges the results of package bench: a progress line,
// a summary, an HTML page, a comparison of two runs, and thresholds.
//
// A result may come from a file that anyone wrote, so none of its text can steer a terminal or a page.
package benchreport
