"""Limits on tokens and dollars."""

from langchain_middlewares.budget.limits import BudgetExceededError
from langchain_middlewares.budget.middleware import BudgetMiddleware
from langchain_middlewares.budget.prices import Price
from langchain_middlewares.budget.quota import Quota, QuotaUnavailableError
from langchain_middlewares.budget.spend import Spend

__all__ = [
    "BudgetExceededError",
    "BudgetMiddleware",
    "Price",
    "Quota",
    "QuotaUnavailableError",
    "Spend",
]
