package client

// Of returns the Client inside a *weir.Client. Through it, the command line and the
// tests make the requests that are not in the public API. Package weir sets Of as
// it initializes, because this package cannot import package weir.
var Of func(public any) *Client
