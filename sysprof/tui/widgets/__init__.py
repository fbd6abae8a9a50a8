"""The Textual widgets: the bars at the top and the bottom, and the board of panes between them."""
