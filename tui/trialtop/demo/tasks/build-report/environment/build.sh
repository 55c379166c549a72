sed "s/NAME/March/" templates/report.txt >report.txt
