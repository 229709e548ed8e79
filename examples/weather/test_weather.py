import pytest
from weather_agent import ask, ask_naively


@pytest.mark.respkit
def test_weather():
    assert "21" in ask("What is the weather in Paris?")


@pytest.mark.respkit("test_weather.json")
def test_naive():
    assert "21" in ask_naively("What is the weather in Paris?")
