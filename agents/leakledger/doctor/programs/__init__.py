"""Modules whose `main` plants a leak through one API, with no compiler.

They may run in the workload's interpreter, from 3.10 on, so they import nothing else of LeakLedger.
"""
