"""Pure rules on frozen data: verdicts, statistics, comparisons, forecasts and holds."""
