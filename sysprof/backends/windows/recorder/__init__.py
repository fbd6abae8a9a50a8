"""Records with WPR."""
