"""Tables as spreadsheets and loggers save them: files to rows, rows to a layout, cells to numbers and labels."""
