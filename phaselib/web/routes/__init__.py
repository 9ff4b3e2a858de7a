"""The HTTP routes and the middleware that authenticates every request."""
