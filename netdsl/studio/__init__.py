"""`netdsl studio`: a local page on which to edit a spec and watch it learn.

`server` guards the port, and gives each browser tab a `tab.Tab`. A tab has two `worker` processes, so that nothing a
spec does can stall the page: the `drafter` checks and draws the text, and the `bench` holds the model and trains it.
`page/` is what the browser runs.
"""
