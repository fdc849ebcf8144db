// Package released holds what each released format looked like, and the tests
// that every later release must pass on it. Never change or regenerate a file
// under testdata: a new format gets a new directory beside it. Only a format that
// has yet to be released may be written again, as v2_write_test.go describes.
package released
