"""What the registry knows of filters. clconv.ndimage cuts its own large calls."""

from clconv.core.family import Family, Solver
from clconv.families.filter.cases import filter_cases
from clconv.families.filter.job import FilterJob
from clconv.families.filter.solver import candidates

FILTER = Family(FilterJob, [Solver("filter", candidates)], filter_cases)
