"""What an editor asks about a definition's text while it is half typed.

`outline` reads the text, `survey` analyses what it found, `completion` answers for one cursor
position, and `insertion` works out the edits that add one of the `snippets`.
"""
