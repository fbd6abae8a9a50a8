"""What each wait was for: who is whose client, which waits lie inside a request, and which are locks or polls."""
