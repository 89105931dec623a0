"""Writes the walk-through's files: flights that left New York in early 2013, and the next day's."""

from lassoflow.datasets.demo import flights_table

TIMETABLE = ["date", "hour", "carrier", "flight", "origin", "dest"]
AN_HOUR_BEFORE = ["humidity", "visibility", "origin_delay", "carrier_waiting", "aircraft_slack"]

columns = TIMETABLE + AN_HOUR_BEFORE
flights = flights_table().to_pandas().sort_values(TIMETABLE)
flights["arrival"] = flights["late"].map({1: "late", 0: "on time"})
flights.query("month <= 3")[[*columns, "arrival"]].to_csv("flights.csv", index=False)
flights.query("date == '2013-04-01'")[columns].to_csv("tomorrow.csv", index=False)
